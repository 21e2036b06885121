"""OpenKruise's UnitedDeployment, for clusters that don't run OpenKruise."""
