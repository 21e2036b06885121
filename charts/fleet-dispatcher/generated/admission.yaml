# Written by `make generated`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-resourcebinding.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: fleet-dispatcher.dev/v1alpha1, kind: ResourceBinding}
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [replicasets, controllerrevisions]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [jobs]
  matchConditions:
  - {name: ordinary-namespace, expression: '!request.namespace.startsWith(''kube-'') && request.namespace != ''fleet-dispatcher'''}
  variables:
  - {name: owners, expression: 'request.?subResource.orValue('''') == ''binding'' ? [{''kind'': ''Pod'', ''name'':
      string(request.name)}] : object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).map(o,
      {''kind'': string(o.kind), ''name'': string(o.name)})'}
  validations:
  - {expression: '!variables.owners.exists(o, params.spec.?resources.orValue([]).exists(s, s.kind == o.kind && (has(s.name)
      && s.name != '''' ? s.name == o.name : !has(s.labelSelector)) && s.?namespace.orValue('''') in ['''', request.namespace]))',
    messageExpression: '''its workload runs on members, not on this hub: see ResourceBinding '' + string(params.metadata.name)'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-resourcebinding.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-resourcebinding.fleet-dispatcher.dev
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-clusterresourcebinding.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: fleet-dispatcher.dev/v1alpha1, kind: ClusterResourceBinding}
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [replicasets, controllerrevisions]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [jobs]
  matchConditions:
  - {name: ordinary-namespace, expression: '!request.namespace.startsWith(''kube-'') && request.namespace != ''fleet-dispatcher'''}
  variables:
  - {name: owners, expression: 'request.?subResource.orValue('''') == ''binding'' ? [{''kind'': ''Pod'', ''name'':
      string(request.name)}] : object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).map(o,
      {''kind'': string(o.kind), ''name'': string(o.name)})'}
  validations:
  - {expression: '!variables.owners.exists(o, params.spec.?resources.orValue([]).exists(s, s.kind == o.kind && (has(s.name)
      && s.name != '''' ? s.name == o.name : !has(s.labelSelector)) && s.?namespace.orValue('''') in ['''', request.namespace]))',
    messageExpression: '''its workload runs on members, not on this hub: see ClusterResourceBinding '' + string(params.metadata.name)'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-clusterresourcebinding.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-clusterresourcebinding.fleet-dispatcher.dev
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-propagationpolicy.policy.karmada.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy}
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [replicasets, controllerrevisions]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [jobs]
  matchConditions:
  - {name: ordinary-namespace, expression: '!request.namespace.startsWith(''kube-'') && request.namespace != ''fleet-dispatcher'''}
  variables:
  - {name: owners, expression: 'request.?subResource.orValue('''') == ''binding'' ? [{''kind'': ''Pod'', ''name'':
      string(request.name)}] : object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).map(o,
      {''kind'': string(o.kind), ''name'': string(o.name)})'}
  validations:
  - {expression: '!variables.owners.exists(o, params.spec.?resourceSelectors.orValue([]).exists(s, s.kind == o.kind
      && (has(s.name) && s.name != '''' ? s.name == o.name : !has(s.labelSelector)) && s.?namespace.orValue('''')
      in ['''', request.namespace]))', messageExpression: '''its workload runs on members, not on this hub: see
      PropagationPolicy '' + string(params.metadata.name)'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-propagationpolicy.policy.karmada.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-propagationpolicy.policy.karmada.io
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-clusterpropagationpolicy.policy.karmada.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: policy.karmada.io/v1alpha1, kind: ClusterPropagationPolicy}
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [replicasets, controllerrevisions]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [jobs]
  matchConditions:
  - {name: ordinary-namespace, expression: '!request.namespace.startsWith(''kube-'') && request.namespace != ''fleet-dispatcher'''}
  variables:
  - {name: owners, expression: 'request.?subResource.orValue('''') == ''binding'' ? [{''kind'': ''Pod'', ''name'':
      string(request.name)}] : object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).map(o,
      {''kind'': string(o.kind), ''name'': string(o.name)})'}
  validations:
  - {expression: '!variables.owners.exists(o, params.spec.?resourceSelectors.orValue([]).exists(s, s.kind == o.kind
      && (has(s.name) && s.name != '''' ? s.name == o.name : !has(s.labelSelector)) && s.?namespace.orValue('''')
      in ['''', request.namespace]))', messageExpression: '''its workload runs on members, not on this hub: see
      ClusterPropagationPolicy '' + string(params.metadata.name)'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-clusterpropagationpolicy.policy.karmada.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-clusterpropagationpolicy.policy.karmada.io
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-propagationpolicy.policy.one.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: policy.one.alibabacloud.com/v1alpha1, kind: PropagationPolicy}
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [replicasets, controllerrevisions]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [jobs]
  matchConditions:
  - {name: ordinary-namespace, expression: '!request.namespace.startsWith(''kube-'') && request.namespace != ''fleet-dispatcher'''}
  variables:
  - {name: owners, expression: 'request.?subResource.orValue('''') == ''binding'' ? [{''kind'': ''Pod'', ''name'':
      string(request.name)}] : object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).map(o,
      {''kind'': string(o.kind), ''name'': string(o.name)})'}
  validations:
  - {expression: '!variables.owners.exists(o, params.spec.?resourceSelectors.orValue([]).exists(s, s.kind == o.kind
      && (has(s.name) && s.name != '''' ? s.name == o.name : !has(s.labelSelector)) && s.?namespace.orValue('''')
      in ['''', request.namespace]))', messageExpression: '''its workload runs on members, not on this hub: see
      PropagationPolicy '' + string(params.metadata.name)'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-propagationpolicy.policy.one.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-propagationpolicy.policy.one.alibabacloud.com
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-clusterpropagationpolicy.policy.one.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: policy.one.alibabacloud.com/v1alpha1, kind: ClusterPropagationPolicy}
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [replicasets, controllerrevisions]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [jobs]
  matchConditions:
  - {name: ordinary-namespace, expression: '!request.namespace.startsWith(''kube-'') && request.namespace != ''fleet-dispatcher'''}
  variables:
  - {name: owners, expression: 'request.?subResource.orValue('''') == ''binding'' ? [{''kind'': ''Pod'', ''name'':
      string(request.name)}] : object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).map(o,
      {''kind'': string(o.kind), ''name'': string(o.name)})'}
  validations:
  - {expression: '!variables.owners.exists(o, params.spec.?resourceSelectors.orValue([]).exists(s, s.kind == o.kind
      && (has(s.name) && s.name != '''' ? s.name == o.name : !has(s.labelSelector)) && s.?namespace.orValue('''')
      in ['''', request.namespace]))', messageExpression: '''its workload runs on members, not on this hub: see
      ClusterPropagationPolicy '' + string(params.metadata.name)'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-clusterpropagationpolicy.policy.one.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-clusterpropagationpolicy.policy.one.alibabacloud.com
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-resourceplacement.placement.kubernetes-fleet.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: placement.kubernetes-fleet.io/v1beta1, kind: ResourcePlacement}
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [replicasets, controllerrevisions]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [jobs]
  matchConditions:
  - {name: ordinary-namespace, expression: '!request.namespace.startsWith(''kube-'') && request.namespace != ''fleet-dispatcher'''}
  variables:
  - {name: owners, expression: 'request.?subResource.orValue('''') == ''binding'' ? [{''kind'': ''Pod'', ''name'':
      string(request.name)}] : object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).map(o,
      {''kind'': string(o.kind), ''name'': string(o.name)})'}
  validations:
  - {expression: '!variables.owners.exists(o, params.spec.?resourceSelectors.orValue([]).exists(s, s.kind == o.kind
      && (has(s.name) && s.name != '''' ? s.name == o.name : !has(s.labelSelector)) && s.?namespace.orValue('''')
      in ['''', request.namespace]))', messageExpression: '''its workload runs on members, not on this hub: see
      ResourcePlacement '' + string(params.metadata.name)'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-resourceplacement.placement.kubernetes-fleet.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-resourceplacement.placement.kubernetes-fleet.io
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-clusterresourceplacement.placement.kubernetes-fleet.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: placement.kubernetes-fleet.io/v1beta1, kind: ClusterResourcePlacement}
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [replicasets, controllerrevisions]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [jobs]
  matchConditions:
  - {name: ordinary-namespace, expression: '!request.namespace.startsWith(''kube-'') && request.namespace != ''fleet-dispatcher'''}
  variables:
  - {name: owners, expression: 'request.?subResource.orValue('''') == ''binding'' ? [{''kind'': ''Pod'', ''name'':
      string(request.name)}] : object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).map(o,
      {''kind'': string(o.kind), ''name'': string(o.name)})'}
  validations:
  - {expression: '!variables.owners.exists(o, params.spec.?resourceSelectors.orValue([]).exists(s, s.kind == ''Namespace''
      && s.?name.orValue('''') == request.namespace && s.?selectionScope.orValue(''NamespaceWithResources'') ==
      ''NamespaceWithResources''))', messageExpression: '''its workload runs on members, not on this hub: see ClusterResourcePlacement
      '' + string(params.metadata.name)'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-clusterresourceplacement.placement.kubernetes-fleet.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-clusterresourceplacement.placement.kubernetes-fleet.io
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-pods
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      resources: [pods]
      operations: [CREATE]
  validations:
  - {expression: '!(object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion.split(''/'')[0]
      + ''/'' + owner.kind in ["jobset.x-k8s.io/JobSet", "kubeflow.org/MPIJob", "kubeflow.org/PyTorchJob", "kubeflow.org/TFJob",
      "kubeflow.org/XGBoostJob", "ray.io/RayJob", "sparkoperator.k8s.io/SparkApplication", "trainer.kubeflow.org/TrainJob"])
      || object.metadata.?labels[?''jobset.sigs.k8s.io/jobset-name''].hasValue() || object.metadata.?labels[?''ray.io/cluster''].hasValue()
      || object.metadata.?labels[?''sparkoperator.k8s.io/app-name''].hasValue() || object.metadata.?labels[?''training.kubeflow.org/job-name''].hasValue())',
    message: 'this cluster is a fleet''s hub and runs no job''s pods: remove the operator from it'}
  - {expression: 'request.namespace in ["kube-system", "fleet-dispatcher"] || !namespaceObject.metadata.?labels[?''fleet-dispatcher.dev/queue''].hasValue()',
    message: 'this namespace has the label fleet-dispatcher.dev/queue, so its work runs on the fleet''s members
      and not on the hub'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-pods
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-jobs
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [batch]
      apiVersions: [v1]
      resources: [jobs]
      operations: [CREATE, UPDATE]
  validations:
  - {expression: 'object.spec.?managedBy.orValue('''') == ''fleet-dispatcher.dev/hub'' || !(oldObject == null ?
      (object.metadata.?labels[?''fleet-dispatcher.dev/queue''].hasValue() || object.metadata.?annotations[?''scheduling.x-k8s.io/suspend''].orValue('''')
      == ''true'') || namespaceObject.metadata.?labels[?''fleet-dispatcher.dev/queue''].hasValue() : (object.metadata.?labels[?''fleet-dispatcher.dev/queue''].hasValue()
      || object.metadata.?annotations[?''scheduling.x-k8s.io/suspend''].orValue('''') == ''true'') && !(oldObject.metadata.?labels[?''fleet-dispatcher.dev/queue''].hasValue()
      || oldObject.metadata.?annotations[?''scheduling.x-k8s.io/suspend''].orValue('''') == ''true''))', message: 'this
      Job asks for a fleet queue, but the hub itself would run it: create it with `spec.managedBy: fleet-dispatcher.dev/hub`
      (in a CronJob, spec.jobTemplate.spec.managedBy), or with `dispatcher submit`'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-jobs
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-jobs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-queries
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [fleet-dispatcher.dev]
      apiVersions: [v1alpha1]
      resources: [queries]
      operations: [CREATE, UPDATE]
  validations:
  - {expression: 'object.spec.question in ["check", "preview", "why", "logs", "excerpts", "exec", "port-forward",
      "usage", "lines", "get", "queues", "nodes", "node-health", "drain", "doctor"]', message: 'the hub doesn''t
      know this question: run `dispatcher install` with this version'}
  - {expression: 'object.metadata.?finalizers.orValue([]).size() == 0', message: 'a Query takes no finalizer, since
      the controller must be able to delete it'}
  - {expression: 'object.spec.?user.orValue('''') in ['''', request.userInfo.username]', message: a Query's user
      must be your own name, reason: Forbidden}
  - {expression: 'object.spec.question != ''check'' || authorizer.group(''fleet-dispatcher.dev'').resource(''dispatches'').subresource('''').namespace(object.spec.?namespace.orValue('''')).check(''get'').allowed()',
    message: '`check` needs the right to get dispatches in that namespace on the hub', reason: Forbidden}
  - {expression: 'object.spec.question != ''preview'' || authorizer.group(''fleet-dispatcher.dev'').resource(''dispatches'').subresource('''').namespace(object.spec.?namespace.orValue('''')).check(''get'').allowed()',
    message: '`preview` needs the right to get dispatches in that namespace on the hub', reason: Forbidden}
  - {expression: 'object.spec.question != ''why'' || authorizer.group(''fleet-dispatcher.dev'').resource(''dispatches'').subresource('''').namespace(object.spec.?namespace.orValue('''')).check(''get'').allowed()',
    message: '`why` needs the right to get dispatches in that namespace on the hub', reason: Forbidden}
  - {expression: 'object.spec.question != ''logs'' || authorizer.group('''').resource(''pods'').subresource(''log'').namespace(object.spec.?namespace.orValue('''')).check(''get'').allowed()',
    message: '`logs` needs the right to get pods/log in that namespace on the hub', reason: Forbidden}
  - {expression: 'object.spec.question != ''excerpts'' || authorizer.group('''').resource(''pods'').subresource(''log'').namespace(object.spec.?namespace.orValue('''')).check(''get'').allowed()',
    message: '`excerpts` needs the right to get pods/log in that namespace on the hub', reason: Forbidden}
  - {expression: 'object.spec.question != ''exec'' || authorizer.group(''streams.fleet-dispatcher.dev'').resource(''jobs'').subresource(''exec'').namespace(object.spec.?namespace.orValue('''')).check(''create'').allowed()',
    message: '`exec` needs the right to create jobs/exec in that namespace on the hub, which the role fleet-dispatcher-debugger
      gives', reason: Forbidden}
  - {expression: 'object.spec.question != ''port-forward'' || authorizer.group(''streams.fleet-dispatcher.dev'').resource(''jobs'').subresource(''portforward'').namespace(object.spec.?namespace.orValue('''')).check(''create'').allowed()',
    message: '`port-forward` needs the right to create jobs/portforward in that namespace on the hub, which the
      role fleet-dispatcher-debugger gives', reason: Forbidden}
  - {expression: 'object.spec.question != ''usage'' || authorizer.group(''fleet-dispatcher.dev'').resource(''dispatches'').subresource('''').namespace(object.spec.?namespace.orValue('''')).check(''list'').allowed()',
    message: '`usage` needs the right to list dispatches in that namespace on the hub', reason: Forbidden}
  - {expression: 'object.spec.question != ''lines'' || authorizer.group(''fleet-dispatcher.dev'').resource(''dispatches'').subresource('''').namespace(object.spec.?namespace.orValue('''')).check(''list'').allowed()',
    message: '`lines` needs the right to list dispatches in that namespace on the hub', reason: Forbidden}
  - {expression: 'object.spec.question != ''get'' || authorizer.group(object.spec.?group.orValue('''')).resource(object.spec.?resource.orValue('''')).subresource('''').namespace(object.spec.?namespace.orValue('''')).check(''list'').allowed()',
    message: '`get` needs the right to list that kind in that namespace on the hub', reason: Forbidden}
  - {expression: object.spec.question != 'queues' || authorizer.group('fleet-dispatcher.dev').resource('fleetqueues').subresource('').namespace('').check('list').allowed(),
    message: '`queues` needs the right to list fleetqueues in the whole cluster on the hub', reason: Forbidden}
  - {expression: object.spec.question != 'nodes' || authorizer.group('fleet-dispatcher.dev').resource('memberclusters').subresource('').namespace('').check('list').allowed(),
    message: '`nodes` needs the right to list memberclusters in the whole cluster on the hub', reason: Forbidden}
  - {expression: object.spec.question != 'node-health' || authorizer.group('fleet-dispatcher.dev').resource('memberclusters').subresource('').namespace('').check('list').allowed(),
    message: '`node-health` needs the right to list memberclusters in the whole cluster on the hub', reason: Forbidden}
  - {expression: object.spec.question != 'drain' || authorizer.group('fleet-dispatcher.dev').resource('dispatches').subresource('').namespace('').check('list').allowed(),
    message: '`drain` needs the right to list dispatches in the whole cluster on the hub', reason: Forbidden}
  - {expression: object.spec.question != 'doctor' || authorizer.group('fleet-dispatcher.dev').resource('memberclusters').subresource('').namespace('').check('patch').allowed(),
    message: '`doctor` needs the right to patch memberclusters in the whole cluster on the hub', reason: Forbidden}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-queries
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-queries
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleet-dispatcher-users
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: ['*']
      apiVersions: ['*']
      resources: ['*']
      scope: Namespaced
      operations: [CREATE, UPDATE]
    - apiGroups: [batch]
      apiVersions: ['*']
      resources: [jobs/status]
      scope: Namespaced
      operations: [CREATE, UPDATE]
    excludeResourceRules:
    - apiGroups: ['', apps, coordination.k8s.io, discovery.k8s.io, events.k8s.io, fleet-dispatcher.dev]
      apiVersions: ['*']
      resources: ['*']
      scope: Namespaced
      operations: [CREATE, UPDATE]
  variables:
  - {name: exempt, expression: '[]'}
  - {name: name, expression: 'request.resource.group == ''batch'' && request.resource.resource == ''cronjobs'' ?
      object.?spec.?jobTemplate.?metadata.?annotations[?''fleet-dispatcher.dev/user''].orValue('''') : object.?metadata.?annotations[?''fleet-dispatcher.dev/user''].orValue('''')'}
  - {name: oldName, expression: 'oldObject == null ? '''' : (request.resource.group == ''batch'' && request.resource.resource
      == ''cronjobs'' ? oldObject.?spec.?jobTemplate.?metadata.?annotations[?''fleet-dispatcher.dev/user''].orValue('''')
      : oldObject.?metadata.?annotations[?''fleet-dispatcher.dev/user''].orValue(''''))'}
  - {name: stays, expression: variables.name == '' || variables.name == variables.oldName}
  validations:
  - {expression: variables.stays || size(variables.name) <= 512, message: the annotation fleet-dispatcher.dev/user
      has more than 512 characters}
  - {expression: 'variables.stays || variables.name == request.userInfo.username || (!request.userInfo.username.startsWith(''group:'')
      && request.userInfo.username in variables.exempt) || request.userInfo.?groups.orValue([]).exists(group, ''group:''
      + group in variables.exempt) || (request.resource.group == ''batch'' && request.resource.resource == ''jobs''
      && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == ''CronJob'') && authorizer.group(''batch'').resource(''cronjobs'').subresource(''status'').check(''update'').allowed())',
    message: the annotation fleet-dispatcher.dev/user must be your own name. An admin can exempt a pipeline with
      `dispatcher install --submit-for-others`, messageExpression: '''the annotation fleet-dispatcher.dev/user must
      be your own name, which is '' + request.userInfo.username + ''. An admin can exempt a pipeline with `dispatcher
      install --submit-for-others`''', reason: Forbidden}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleet-dispatcher-users
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  policyName: fleet-dispatcher-users
  validationActions: [Deny]
