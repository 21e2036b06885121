"""The UnitedDeployment controller, for a cluster that doesn't run OpenKruise."""
