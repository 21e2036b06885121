# Written by `make generated`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: memberclusters.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Cluster
  names:
    kind: MemberCluster
    listKind: MemberClusterList
    plural: memberclusters
    singular: membercluster
    shortNames: [mc]
    categories: [fleet]
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: A cluster that runs the hub's jobs.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [secretRef]
            type: object
            properties:
              secretRef:
                required: [name]
                type: object
                properties:
                  name: {minLength: 1, type: string, description: 'A Secret in the system namespace, with the key
                      `kubeconfig`.'}
              taints:
                type: array
                items:
                  required: [key]
                  type: object
                  properties:
                    key: {minLength: 1, type: string}
                    value: {type: string}
                    effect:
                      enum: [NoSchedule, PreferNoSchedule, NoExecute]
                      type: string
                      description: 'Default: "NoSchedule".'
              unschedulable: {type: boolean, description: No new work goes here.}
              drain: {type: boolean, description: 'Its jobs leave, each once there is room for it elsewhere.'}
              holdUntil: {format: date-time, type: string, description: 'Until then, its silence moves no job.'}
              confirmedLostAt: {format: date-time, type: string, description: When a person vouched that nothing
                  runs here. It counts for that one silence.}
              autoscaling:
                type: object
                description: It adds nodes for pending pods, so it is tried, last, even when it has no room.
                properties:
                  timeoutSeconds: {maximum: 86400, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                      long placeholders wait for new nodes. Default: 600.'}
                  provisioningRequest:
                    required: [className]
                    type: object
                    description: Its autoscaler takes ProvisioningRequests of this class, so a gang's nodes are
                      asked for at once.
                    properties:
                      className: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                        type: string, description: Such as `best-effort-atomic-scale-up.autoscaling.x-k8s.io` or
                          `queued-provisioning.gke.io`.}
                      parameters:
                        maxProperties: 100
                        type: object
                        additionalProperties: {maxLength: 255, type: string}
                      timeoutSeconds: {maximum: 604800, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                          long a request may wait to be granted. By default, as long as placeholders wait.'}
                      acceptSeconds: {maximum: 604800, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                          long the autoscaler may leave a request without any condition. Default: 180.'}
                  nodeGroups:
                    maxItems: 100
                    type: array
                    description: All the kinds of node that it can add. Without any, what its autoscaler publishes
                      counts.
                    items:
                      required: [name]
                      type: object
                      properties:
                        name: {maxLength: 253, minLength: 1, type: string, description: 'A NodePool''s name, or
                            part of the names of Cluster Autoscaler''s groups, whose ceilings then hold.'}
                        allocatable:
                          maxProperties: 32
                          type: object
                          description: Of one new node. If it leaves CPU or memory out, any amount of that is taken
                            to fit.
                          additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                            x-kubernetes-int-or-string: true}
                        labels:
                          maxProperties: 64
                          type: object
                          additionalProperties: {type: string}
                        taints:
                          maxItems: 32
                          type: array
                          items:
                            required: [key]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              value: {type: string}
                              effect:
                                enum: [NoSchedule, PreferNoSchedule, NoExecute]
                                type: string
                                description: 'Default: "NoSchedule".'
                        maxNodes: {maximum: 100000, minimum: 0, type: integer, description: With the nodes that
                            it has now.}
              gangMode:
                enum: [Reserve, Check]
                type: string
                description: With Check, no job's room is held here, as where the operators hand every job to a
                  gang scheduler.
              copyRoles: {type: boolean, description: 'The Roles bound to a job''s ServiceAccount travel with it,
                  as a Spark driver needs.'}
              distribute: {type: boolean, description: Its credentials have the wide rights that placement policies
                  need.}
              streams: {type: boolean, description: '`exec` and `port-forward` may reach its pods.'}
              requestsPerSecond: {type: number, minimum: 0, exclusiveMinimum: true, description: The most that we
                  send to its API server.}
              nodes:
                type: object
                description: By name.
                additionalProperties:
                  type: object
                  description: What a person has said of one node. The member's own Node is never edited.
                  properties:
                    cordoned: {type: boolean, description: None of our new work goes there.}
                    uncordonedAt: {format: date-time, type: string, description: Each new value ends the node's
                        rest.}
                    forget: {type: boolean, description: Its faults from before then no longer count.}
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required: [type, status, reason, lastTransitionTime]
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {format: date-time, type: string}
              lastContact: {format: date-time, type: string, description: 'Renewed every minute, and exact while
                  it is silent.'}
              silentSince: {format: date-time, type: string}
              version: {type: string}
              kinds:
                type: array
                description: The job kinds that it serves, as `apiVersion/Kind`.
                items: {type: string}
              capacity:
                type: object
                additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                  x-kubernetes-int-or-string: true}
              free:
                type: object
                additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                  x-kubernetes-int-or-string: true}
              nodes: {type: integer}
              freeNodes: {type: integer, description: Nodes that are wholly free.}
              orphans:
                type: array
                description: Running copies of ours that no Dispatch accounts for, as `Kind namespace/name`. They
                  are left alone.
                items: {type: string}
              unwanted:
                type: array
                description: The UIDs of deleted jobs whose Dispatch had to go before this member could be cleaned.
                items: {type: string}
              leftovers:
                type: array
                description: Those of them that were placed here.
                items:
                  required: [owner, queue, placement]
                  type: object
                  description: A deleted job's last attempt, which its queue is charged for until the pods are gone.
                  properties:
                    owner: {type: string}
                    queue: {type: string}
                    placement:
                      required: [serial, attempt, cluster, mode, roles, jobDigest, placedAt]
                      type: object
                      description: Room on one member for one attempt. It is stored before anything is created there.
                      properties:
                        serial: {type: integer, description: 'Counts the job''s placements, including reservations
                            that failed.'}
                        attempt: {type: integer}
                        cluster: {type: string}
                        mode:
                          enum: [Reserve, Check]
                          type: string
                        fallback: {type: string, description: Why the mode is Check although the job asked for Reserve.}
                        gated: {type: boolean, description: 'Its pods wait at our scheduling gate although the mode
                            is Check, so that its queue can refuse one.'}
                        preempts: {type: boolean}
                        autoscaled: {type: boolean, description: It was placed on nodes that its member had yet
                            to add.}
                        scaleUp:
                          type: object
                          description: How a placement asks its member for new nodes.
                          properties:
                            request:
                              required: [className]
                              type: object
                              description: Without one, pods that can't be scheduled do the asking.
                              properties:
                                className: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                                  type: string, description: Such as `best-effort-atomic-scale-up.autoscaling.x-k8s.io`
                                    or `queued-provisioning.gke.io`.}
                                parameters:
                                  maxProperties: 100
                                  type: object
                                  additionalProperties: {maxLength: 255, type: string}
                                timeoutSeconds: {maximum: 604800, type: integer, minimum: 0, exclusiveMinimum: true,
                                  description: 'How long a request may wait to be granted. By default, as long as
                                    placeholders wait.'}
                                acceptSeconds: {maximum: 604800, type: integer, minimum: 0, exclusiveMinimum: true,
                                  description: 'How long the autoscaler may leave a request without any condition.
                                    Default: 180.'}
                            headroom:
                              type: object
                              description: By node group, what it counts on of the room under that group's ceilings.
                              additionalProperties:
                                type: object
                                additionalProperties: {type: integer}
                            together: {type: string, description: 'The topology keys, separated by commas, in one
                                domain of each of which all its nodes must be.'}
                            guessed: {type: boolean, description: 'No node that the member has, or is known to add,
                                holds one of its pods.'}
                            provisionedAt: {format: date-time, type: string, description: When the autoscaler granted
                                the request. Placeholders are created only then.}
                            arrivedAt: {format: date-time, type: string, description: When every pod had a node.}
                        inPlace: {type: boolean, description: 'It takes over room of the attempt before, which lost
                            a node or a pod.'}
                        yieldsTo:
                          type: array
                          description: The UIDs of the jobs in whose kept room it started opportunistically. It
                            stops when one can start.
                          items: {type: string}
                        sequential: {type: boolean, description: Its pods come and go by design.}
                        independent: {type: boolean, description: 'Its pods don''t need each other. Once it runs,
                            its roles follow the pods that it has.'}
                        resumes: {type: boolean, description: Its copy starts from the progress of earlier attempts.}
                        podEnds:
                          type: object
                          description: What an independent Job's own counts don't tell apart. Pods are named by
                            the start of their UID.
                          properties:
                            interruptedIndexes: {type: string, description: Those whose last pod was told to stop.}
                            falseSuccesses:
                              type: array
                              description: The pods without an index that exited with 0 after they were told to
                                stop, and were counted.
                              items: {type: string}
                            ownFailures:
                              type: array
                              description: The first few pods that failed by themselves.
                              items: {type: string}
                        progress:
                          type: object
                          description: Of all the attempts, recorded while this one stops.
                          properties:
                            succeeded: {type: integer}
                            failed: {type: integer, description: The failed pods that count against the next attempt's
                                `backoffLimit`.}
                            forgiven: {type: integer, description: 'The others: those that were disrupted, and all
                                of a gang''s.'}
                            completedIndexes: {type: string}
                            failedIndexes: {type: string}
                            lastExit: {type: string, description: How the last pod to fail by itself ended.}
                        roles:
                          type: array
                          items:
                            required: [role, count, minCount]
                            type: object
                            properties:
                              role: {type: string}
                              count: {type: integer}
                              minCount: {type: integer}
                              requests:
                                type: object
                                description: 'Of one pod: millicores for CPU, whole units for the rest.'
                                additionalProperties: {type: integer}
                              leader: {type: boolean}
                              follows: {type: boolean}
                              elastic: {type: boolean}
                              fullCount: {type: integer, description: 'Set if it can be scaled: the pods that the
                                  job asks for. `count` is then how many it was given.'}
                              nodes:
                                type: array
                                description: Beyond 2,000 nodes it is stored as one entry, named `zlib:` and the
                                  compressed list in base64.
                                items:
                                  required: [node, count]
                                  type: object
                                  properties:
                                    node: {type: string}
                                    count: {type: integer}
                                    virtual: {type: boolean}
                                    zone: {type: string}
                                    shared: {type: boolean, description: One placeholder holds the room of all these
                                        pods.}
                              tolerations:
                                type: array
                                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                              nodeTerms:
                                type: array
                                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                              strictSkew: {type: integer}
                              stage: {type: integer, description: Roles are released in this order.}
                              state:
                                enum: [Waiting, Current, CarriedOver, Ended]
                                type: string
                                description: 'Whether it is of a later stage, of this one, or of an earlier one
                                  and still running or complete. Default: "Current".'
                              awaitsCompletion:
                                type: array
                                items: {type: string}
                              inherits:
                                required: [role, pods, perPod]
                                type: object
                                description: Those pods join its `count` and its `nodes` when its wait ends.
                                properties:
                                  role: {type: string}
                                  pods: {type: integer}
                                  perPod: {type: integer}
                              claims:
                                type: array
                                items:
                                  required: [source]
                                  type: object
                                  description: One of a pod's resource claims, as it was read and charged on the
                                    member.
                                  properties:
                                    source: {type: string, description: 'The ResourceClaimTemplate or, if it is
                                        `shared`, the ResourceClaim.'}
                                    shared: {type: boolean}
                                    devices: {type: string, description: 'Its requests and constraints, as JSON.
                                        Default: "{}".'}
                                    charge:
                                      type: object
                                      description: For each pod or, if it is `shared`, for all of the job's together.
                                      additionalProperties: {type: integer}
                        jobDigest: {type: string, description: 'Of the job as it was planned, to tell later edits.'}
                        priority: {type: integer}
                        placedAt: {format: date-time, type: string}
                        startedAt: {format: date-time, type: string, description: From when its copy may exist.}
                        runningAt: {format: date-time, type: string, description: Unset again while a later stage
                            starts.}
                        stageSince: {format: date-time, type: string, description: 'When the present stage became
                            due, unless it is the first.'}
                        restarts: {type: integer, description: How many of the job's own restarts its copy is to
                            leave out.}
                        newestPod: {format: date-time, type: string, description: By the member's clock. A pod made
                            after this replaces one of the gang.}
                        windingDown: {type: boolean, description: 'Some pod has succeeded, so that pods may be missing
                            without being lost.'}
                        unfinished:
                          type: object
                          description: From then on, the pods that each role keeps quota for. It only falls, as
                            others take that quota.
                          additionalProperties: {type: integer}
                        lastLoss: {format: date-time, type: string, description: When it last lost a pod that it
                            can do without.}
                        failingSince: {format: date-time, type: string, description: When its operator said Failed.
                            The verdict waits for signs of disruption.}
                        diagnosis:
                          required: [cause]
                          type: object
                          description: Of the last crash that its operator has dealt with in place.
                          properties:
                            cause: {type: string, description: '`hardware`, `peer` (only that another rank went
                                away), `user` or `unknown`.'}
                            culprit: {type: string, description: 'The pod where it began, if that shows.'}
                            summary: {type: string}
                            evidence:
                              type: array
                              description: Each is a pod's name, a colon, and a fact about it or a line of its log,
                                which a Dispatch withholds.
                              items: {type: string}
                        vacated: {type: boolean, description: 'Its room was given up when it failed, so others may
                            have it. Only its last pods are left to go.'}
                        grown:
                          type: object
                          description: The pods of each role that has more than it was admitted with. They are charged
                            if none can be seen.
                          additionalProperties: {type: integer}
                        shrinkage:
                          required: [size, by, message, at]
                          type: object
                          description: The latest.
                          properties:
                            size: {type: integer}
                            by: {type: string, description: The UID of the job that takes their room.}
                            message: {type: string}
                            at: {format: date-time, type: string}
                            endedAt: {format: date-time, type: string, description: When they had gone. From then
                                on it may grow again.}
                        waitsForMember: {type: boolean, description: 'The job''s `on-cluster-loss` is Wait. It is
                            kept here, since its pods may outlast the job.'}
                        lossSeconds: {type: integer, description: 'Likewise its `cluster-loss-seconds`. Default:
                            120.'}
                        passedClaim:
                          required: [by, maxRunSeconds]
                          type: object
                          description: The attempt was let into claimed room, because its `max-run-seconds` would
                            end it in time.
                          properties:
                            by: {type: string, description: The UID of the job that had the claim.}
                            maxRunSeconds: {type: integer, description: As it was then. A higher one counts only
                                from the next attempt.}
                        fence:
                          required: [leaseSeconds, graceSeconds, marginSeconds]
                          type: object
                          description: Set if the job's `on-cluster-loss` was Fence when this was placed.
                          properties:
                            leaseSeconds: {type: integer, description: For how long it runs on after the hub last
                                renewed its timer.}
                            graceSeconds: {type: integer, description: The longest grace period of its pods.}
                            marginSeconds: {type: number}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Ready, jsonPath: '.status.conditions[?(@.type=="Ready")].status', type: string, priority: 0}
    - {name: Reason, jsonPath: '.status.conditions[?(@.type=="Ready")].reason', type: string, priority: 0}
    - {name: Cordoned, jsonPath: .spec.unschedulable, type: boolean, priority: 0}
    - {name: Nodes, jsonPath: .status.nodes, type: integer, priority: 0}
    - {name: Free-Nodes, jsonPath: .status.freeNodes, type: integer, priority: 0}
    - {name: Version, jsonPath: .status.version, type: string, priority: 1}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetqueues.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Cluster
  names:
    kind: FleetQueue
    listKind: FleetQueueList
    plural: fleetqueues
    singular: fleetqueue
    shortNames: [fq]
    categories: [fleet]
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: A share of the whole fleet.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              parent: {type: string, description: The queue whose quota this one shares with its siblings.}
              guaranteed:
                type: object
                description: What the queue can always get back from borrowers, by resource or flavor.
                additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                  x-kubernetes-int-or-string: true}
              limit:
                type: object
                description: The most that it may use, by resource or flavor. What isn't named is unlimited.
                additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                  x-kubernetes-int-or-string: true}
              weight: {maximum: 1000000, type: number, minimum: 0, exclusiveMinimum: true, description: 'Its share
                  of what is idle, against its siblings''. Default: 1.'}
              namespaces:
                type: array
                description: Who may use it. Absent means all.
                items: {type: string}
              maxRunning: {minimum: 0, type: integer, description: The most jobs that may hold quota at once.}
              strictOrder: {type: boolean, description: No job passes one that waits ahead of it.}
              flavors:
                type: array
                items:
                  required: [name, nodeLabels]
                  type: object
                  description: A resource counted only on some nodes, such as one model of GPU.
                  properties:
                    name: {minLength: 1, type: string, description: 'A key for `guaranteed` and `limit`, here and
                        in the queues below.'}
                    resource: {type: string, description: 'Default: "nvidia.com/gpu".'}
                    nodeLabels:
                      minProperties: 1
                      type: object
                      additionalProperties: {type: string}
              flavorOrder:
                type: array
                description: The flavors that a job takes first, where guarantees don't decide. Absent means the
                  parent's.
                items: {type: string}
              users:
                type: object
                description: How a queue treats the people who submit to it, whom it knows by the annotation `user`.
                properties:
                  limit:
                    type: object
                    description: The most that each user may hold, here and in the queues below, by resource or
                      flavor.
                    additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                      x-kubernetes-int-or-string: true}
                  maxRunning: {minimum: 0, type: integer, description: The most jobs of each user that may hold
                      quota at once.}
                  required: {type: boolean, description: 'A job with no user waits, here and in the queues below.
                      Absent means true if users are limited.'}
                  takeTurns: {type: boolean, description: 'Within a priority, the user who holds and has lately
                      used least goes first. Default: true.'}
                  halfLifeSeconds: {maximum: 31536000, minimum: 0, type: integer, description: 'In this time past
                      use fades by half. 0 counts only what a user holds. Default: 21600.'}
              priorityClasses:
                type: array
                description: The PriorityClasses that may order its jobs, besides the one in `defaults`. Absent
                  means all.
                items: {type: string}
              defaults:
                type: object
                description: For jobs that lack the annotation.
                properties:
                  gangMode:
                    enum: [Reserve, Check]
                    type: string
                    description: 'Reserve holds the room on the member first. Check fits and books it on the hub
                      only. Default: "Reserve".'
                  clusters: {type: string, description: 'A label selector over members, in kubectl''s syntax.'}
                  clusterTolerations:
                    type: array
                    description: The members' taints that the job tolerates.
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                          description: 'Default: "Equal".'
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                  onClusterLoss:
                    enum: [Relaunch, Wait]
                    type: string
                    description: 'Wait moves the job off a silent member only after `dispatcher confirm-lost`. Default:
                      "Relaunch".'
                  fence: {type: boolean, description: The attempt stops itself once its member has not heard from
                      the hub for `cluster-loss-seconds`.}
                  clusterLossSeconds: {maximum: 31536000, minimum: 0, type: integer, description: 'How long its
                      member may be silent before the job is relaunched, or stops itself. Default: 120.'}
                  maxFailovers: {maximum: 1000000, minimum: 0, type: integer, description: 'The job fails at the
                      disruption after this many moves. Default: 20.'}
                  maxRetries: {maximum: 1000000, minimum: 0, type: integer, description: Further attempts after
                      the job's own failure.}
                  retryOnExitCodes:
                    type: array
                    description: 'If given, only a crash with one of these exit codes is retried. As an annotation:
                      `1,130-143`.'
                    items: {maximum: 255, minimum: 1, type: integer}
                  unattended: {type: boolean, description: 'A program acts on its status, so it fails if invalid,
                      and stays Failed. The default with an owner.'}
                  stallSeconds: {maximum: 31536000, minimum: 0, type: integer, description: 'The job hangs, and
                      is restarted, if no pod has logged a line for this long. 0 turns that off.'}
                  progressPattern: {type: string, description: 'A regular expression in RE2''s syntax. If given,
                      only a line with a match counts as progress.'}
                  expectedSeconds: {maximum: 31536000, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                      long it should run, for backfill and wait estimates.'}
                  priorityClass: {type: string, description: 'A PriorityClass on the hub. It gives the job its place
                      in its queue, and leaves its pods'' priority.'}
                  opportunistic: {type: boolean, description: 'It may start in room that is kept for another job,
                      and is stopped when that one can start.'}
                  maxRunSeconds: {maximum: 31536000, type: integer, minimum: 0, exclusiveMinimum: true, description: The
                      job fails once it has run for this long over all its attempts. Backfill relies on it.}
                  startTimeoutSeconds: {maximum: 31536000, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                      long its pods may take to be created, bound and started before it is tried elsewhere. Default:
                      600.'}
                  tiers:
                    type: array
                    description: Kinds of capacity to fill in order.
                    items:
                      required: [name]
                      type: object
                      description: A kind of capacity. A gang fills its tiers in order.
                      properties:
                        name: {type: string}
                        nodeSelector:
                          type: object
                          additionalProperties: {type: string}
                        tolerations:
                          type: array
                          description: Added to the pods, so that they may use these nodes.
                          items:
                            type: object
                            properties:
                              key: {type: string}
                              operator:
                                enum: [Equal, Exists]
                                type: string
                                description: 'Default: "Equal".'
                              value: {type: string}
                              effect:
                                enum: [NoSchedule, PreferNoSchedule, NoExecute]
                                type: string
                        maxPods: {minimum: 0, type: integer, description: The most pods of one gang that go here.}
                  leaderOffSpot: {type: boolean, description: 'Keeps the Master, Chief, Launcher or driver off spot
                      nodes.'}
                  together: {type: string, description: 'Node labels, separated by commas, whose values all of the
                      gang''s nodes must share, such as a zone.'}
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required: [type, status, reason, lastTransitionTime]
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {format: date-time, type: string}
              used:
                type: object
                additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                  x-kubernetes-int-or-string: true}
              borrowed:
                type: object
                additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                  x-kubernetes-int-or-string: true}
              running: {type: integer}
              waiting: {type: integer}
              users:
                type: array
                description: Only as `dispatcher queues` gives it. It is never stored, since everybody may read
                  a FleetQueue.
                items:
                  required: [name]
                  type: object
                  properties:
                    name: {type: string, description: Empty for the jobs that have no user.}
                    running: {type: integer}
                    waiting: {type: integer}
                    used:
                      type: object
                      additionalProperties: {minimum: 0, pattern: '^([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?$',
                        x-kubernetes-int-or-string: true}
                    share: {type: number, description: 'What they hold and have lately used, as a fraction of the
                        fleet. The least goes first.'}
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Parent, jsonPath: .spec.parent, type: string, priority: 0}
    - {name: Valid, jsonPath: '.status.conditions[?(@.type=="Valid")].status', type: string, priority: 0}
    - {name: Running, jsonPath: .status.running, type: integer, priority: 0}
    - {name: Waiting, jsonPath: .status.waiting, type: integer, priority: 0}
    - {name: Limit, jsonPath: .spec.limit, type: string, priority: 0}
    - {name: Used, jsonPath: .status.used, type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dispatches.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Namespaced
  names:
    kind: Dispatch
    listKind: DispatchList
    plural: dispatches
    singular: dispatch
    shortNames: []
    categories: [fleet]
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: One job's way through the fleet. Only the controller writes it.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [job]
            type: object
            properties:
              job:
                required: [apiVersion, kind, name, uid]
                type: object
                properties:
                  apiVersion: {type: string}
                  kind: {type: string}
                  name: {type: string}
                  uid: {type: string, description: What marks its objects on members. It stays when a restored hub
                      gives the job a new UID.}
                  created: {format: date-time, type: string, description: When the job was. Its Dispatch is younger
                      if no controller ran then.}
          status:
            type: object
            properties:
              phase:
                enum: [Queued, Reserving, Starting, Running, Recovering, Suspended, Succeeded, Failed]
                type: string
                description: 'Default: "Queued".'
              queue: {type: string}
              user: {type: string, description: 'Whom it is counted to. Like its queue, that doesn''t change while
                  it has a placement.'}
              cluster: {type: string}
              attempt: {type: integer, description: 'Default: 1.'}
              reason: {type: string, description: 'Why it is in this phase, for people.'}
              reasonCode: {type: string, description: 'The same, for programs.'}
              obstacles:
                type: array
                description: What stands between it and the room that it wants.
                items:
                  required: [code, message]
                  type: object
                  description: One cause of a wait.
                  properties:
                    code: {type: string}
                    message: {type: string}
                    remedy: {type: string}
                    cluster: {type: string}
                    permanent: {type: boolean, description: Waiting won't help.}
                    numbers:
                      type: object
                      additionalProperties: {type: integer}
              editPending: {type: boolean, description: 'The job was edited after this attempt was placed. The edit,
                  or part of it, waits for the next.'}
              placement:
                required: [serial, attempt, cluster, mode, roles, jobDigest, placedAt]
                type: object
                description: Room on one member for one attempt. It is stored before anything is created there.
                properties:
                  serial: {type: integer, description: 'Counts the job''s placements, including reservations that
                      failed.'}
                  attempt: {type: integer}
                  cluster: {type: string}
                  mode:
                    enum: [Reserve, Check]
                    type: string
                  fallback: {type: string, description: Why the mode is Check although the job asked for Reserve.}
                  gated: {type: boolean, description: 'Its pods wait at our scheduling gate although the mode is
                      Check, so that its queue can refuse one.'}
                  preempts: {type: boolean}
                  autoscaled: {type: boolean, description: It was placed on nodes that its member had yet to add.}
                  scaleUp:
                    type: object
                    description: How a placement asks its member for new nodes.
                    properties:
                      request:
                        required: [className]
                        type: object
                        description: Without one, pods that can't be scheduled do the asking.
                        properties:
                          className: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                            type: string, description: Such as `best-effort-atomic-scale-up.autoscaling.x-k8s.io`
                              or `queued-provisioning.gke.io`.}
                          parameters:
                            maxProperties: 100
                            type: object
                            additionalProperties: {maxLength: 255, type: string}
                          timeoutSeconds: {maximum: 604800, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                              long a request may wait to be granted. By default, as long as placeholders wait.'}
                          acceptSeconds: {maximum: 604800, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                              long the autoscaler may leave a request without any condition. Default: 180.'}
                      headroom:
                        type: object
                        description: By node group, what it counts on of the room under that group's ceilings.
                        additionalProperties:
                          type: object
                          additionalProperties: {type: integer}
                      together: {type: string, description: 'The topology keys, separated by commas, in one domain
                          of each of which all its nodes must be.'}
                      guessed: {type: boolean, description: 'No node that the member has, or is known to add, holds
                          one of its pods.'}
                      provisionedAt: {format: date-time, type: string, description: When the autoscaler granted
                          the request. Placeholders are created only then.}
                      arrivedAt: {format: date-time, type: string, description: When every pod had a node.}
                  inPlace: {type: boolean, description: 'It takes over room of the attempt before, which lost a
                      node or a pod.'}
                  yieldsTo:
                    type: array
                    description: The UIDs of the jobs in whose kept room it started opportunistically. It stops
                      when one can start.
                    items: {type: string}
                  sequential: {type: boolean, description: Its pods come and go by design.}
                  independent: {type: boolean, description: 'Its pods don''t need each other. Once it runs, its
                      roles follow the pods that it has.'}
                  resumes: {type: boolean, description: Its copy starts from the progress of earlier attempts.}
                  podEnds:
                    type: object
                    description: What an independent Job's own counts don't tell apart. Pods are named by the start
                      of their UID.
                    properties:
                      interruptedIndexes: {type: string, description: Those whose last pod was told to stop.}
                      falseSuccesses:
                        type: array
                        description: The pods without an index that exited with 0 after they were told to stop,
                          and were counted.
                        items: {type: string}
                      ownFailures:
                        type: array
                        description: The first few pods that failed by themselves.
                        items: {type: string}
                  progress:
                    type: object
                    description: Of all the attempts, recorded while this one stops.
                    properties:
                      succeeded: {type: integer}
                      failed: {type: integer, description: The failed pods that count against the next attempt's
                          `backoffLimit`.}
                      forgiven: {type: integer, description: 'The others: those that were disrupted, and all of
                          a gang''s.'}
                      completedIndexes: {type: string}
                      failedIndexes: {type: string}
                      lastExit: {type: string, description: How the last pod to fail by itself ended.}
                  roles:
                    type: array
                    items:
                      required: [role, count, minCount]
                      type: object
                      properties:
                        role: {type: string}
                        count: {type: integer}
                        minCount: {type: integer}
                        requests:
                          type: object
                          description: 'Of one pod: millicores for CPU, whole units for the rest.'
                          additionalProperties: {type: integer}
                        leader: {type: boolean}
                        follows: {type: boolean}
                        elastic: {type: boolean}
                        fullCount: {type: integer, description: 'Set if it can be scaled: the pods that the job
                            asks for. `count` is then how many it was given.'}
                        nodes:
                          type: array
                          description: Beyond 2,000 nodes it is stored as one entry, named `zlib:` and the compressed
                            list in base64.
                          items:
                            required: [node, count]
                            type: object
                            properties:
                              node: {type: string}
                              count: {type: integer}
                              virtual: {type: boolean}
                              zone: {type: string}
                              shared: {type: boolean, description: One placeholder holds the room of all these pods.}
                        tolerations:
                          type: array
                          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        nodeTerms:
                          type: array
                          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        strictSkew: {type: integer}
                        stage: {type: integer, description: Roles are released in this order.}
                        state:
                          enum: [Waiting, Current, CarriedOver, Ended]
                          type: string
                          description: 'Whether it is of a later stage, of this one, or of an earlier one and still
                            running or complete. Default: "Current".'
                        awaitsCompletion:
                          type: array
                          items: {type: string}
                        inherits:
                          required: [role, pods, perPod]
                          type: object
                          description: Those pods join its `count` and its `nodes` when its wait ends.
                          properties:
                            role: {type: string}
                            pods: {type: integer}
                            perPod: {type: integer}
                        claims:
                          type: array
                          items:
                            required: [source]
                            type: object
                            description: One of a pod's resource claims, as it was read and charged on the member.
                            properties:
                              source: {type: string, description: 'The ResourceClaimTemplate or, if it is `shared`,
                                  the ResourceClaim.'}
                              shared: {type: boolean}
                              devices: {type: string, description: 'Its requests and constraints, as JSON. Default:
                                  "{}".'}
                              charge:
                                type: object
                                description: For each pod or, if it is `shared`, for all of the job's together.
                                additionalProperties: {type: integer}
                  jobDigest: {type: string, description: 'Of the job as it was planned, to tell later edits.'}
                  priority: {type: integer}
                  placedAt: {format: date-time, type: string}
                  startedAt: {format: date-time, type: string, description: From when its copy may exist.}
                  runningAt: {format: date-time, type: string, description: Unset again while a later stage starts.}
                  stageSince: {format: date-time, type: string, description: 'When the present stage became due,
                      unless it is the first.'}
                  restarts: {type: integer, description: How many of the job's own restarts its copy is to leave
                      out.}
                  newestPod: {format: date-time, type: string, description: By the member's clock. A pod made after
                      this replaces one of the gang.}
                  windingDown: {type: boolean, description: 'Some pod has succeeded, so that pods may be missing
                      without being lost.'}
                  unfinished:
                    type: object
                    description: From then on, the pods that each role keeps quota for. It only falls, as others
                      take that quota.
                    additionalProperties: {type: integer}
                  lastLoss: {format: date-time, type: string, description: When it last lost a pod that it can do
                      without.}
                  failingSince: {format: date-time, type: string, description: When its operator said Failed. The
                      verdict waits for signs of disruption.}
                  diagnosis:
                    required: [cause]
                    type: object
                    description: Of the last crash that its operator has dealt with in place.
                    properties:
                      cause: {type: string, description: '`hardware`, `peer` (only that another rank went away),
                          `user` or `unknown`.'}
                      culprit: {type: string, description: 'The pod where it began, if that shows.'}
                      summary: {type: string}
                      evidence:
                        type: array
                        description: Each is a pod's name, a colon, and a fact about it or a line of its log, which
                          a Dispatch withholds.
                        items: {type: string}
                  vacated: {type: boolean, description: 'Its room was given up when it failed, so others may have
                      it. Only its last pods are left to go.'}
                  grown:
                    type: object
                    description: The pods of each role that has more than it was admitted with. They are charged
                      if none can be seen.
                    additionalProperties: {type: integer}
                  shrinkage:
                    required: [size, by, message, at]
                    type: object
                    description: The latest.
                    properties:
                      size: {type: integer}
                      by: {type: string, description: The UID of the job that takes their room.}
                      message: {type: string}
                      at: {format: date-time, type: string}
                      endedAt: {format: date-time, type: string, description: When they had gone. From then on it
                          may grow again.}
                  waitsForMember: {type: boolean, description: 'The job''s `on-cluster-loss` is Wait. It is kept
                      here, since its pods may outlast the job.'}
                  lossSeconds: {type: integer, description: 'Likewise its `cluster-loss-seconds`. Default: 120.'}
                  passedClaim:
                    required: [by, maxRunSeconds]
                    type: object
                    description: The attempt was let into claimed room, because its `max-run-seconds` would end
                      it in time.
                    properties:
                      by: {type: string, description: The UID of the job that had the claim.}
                      maxRunSeconds: {type: integer, description: As it was then. A higher one counts only from
                          the next attempt.}
                  fence:
                    required: [leaseSeconds, graceSeconds, marginSeconds]
                    type: object
                    description: Set if the job's `on-cluster-loss` was Fence when this was placed.
                    properties:
                      leaseSeconds: {type: integer, description: For how long it runs on after the hub last renewed
                          its timer.}
                      graceSeconds: {type: integer, description: The longest grace period of its pods.}
                      marginSeconds: {type: number}
              next:
                required: [serial, attempt, cluster, mode, roles, jobDigest, placedAt]
                type: object
                description: A replacement being reserved.
                properties:
                  serial: {type: integer, description: 'Counts the job''s placements, including reservations that
                      failed.'}
                  attempt: {type: integer}
                  cluster: {type: string}
                  mode:
                    enum: [Reserve, Check]
                    type: string
                  fallback: {type: string, description: Why the mode is Check although the job asked for Reserve.}
                  gated: {type: boolean, description: 'Its pods wait at our scheduling gate although the mode is
                      Check, so that its queue can refuse one.'}
                  preempts: {type: boolean}
                  autoscaled: {type: boolean, description: It was placed on nodes that its member had yet to add.}
                  scaleUp:
                    type: object
                    description: How a placement asks its member for new nodes.
                    properties:
                      request:
                        required: [className]
                        type: object
                        description: Without one, pods that can't be scheduled do the asking.
                        properties:
                          className: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                            type: string, description: Such as `best-effort-atomic-scale-up.autoscaling.x-k8s.io`
                              or `queued-provisioning.gke.io`.}
                          parameters:
                            maxProperties: 100
                            type: object
                            additionalProperties: {maxLength: 255, type: string}
                          timeoutSeconds: {maximum: 604800, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                              long a request may wait to be granted. By default, as long as placeholders wait.'}
                          acceptSeconds: {maximum: 604800, type: integer, minimum: 0, exclusiveMinimum: true, description: 'How
                              long the autoscaler may leave a request without any condition. Default: 180.'}
                      headroom:
                        type: object
                        description: By node group, what it counts on of the room under that group's ceilings.
                        additionalProperties:
                          type: object
                          additionalProperties: {type: integer}
                      together: {type: string, description: 'The topology keys, separated by commas, in one domain
                          of each of which all its nodes must be.'}
                      guessed: {type: boolean, description: 'No node that the member has, or is known to add, holds
                          one of its pods.'}
                      provisionedAt: {format: date-time, type: string, description: When the autoscaler granted
                          the request. Placeholders are created only then.}
                      arrivedAt: {format: date-time, type: string, description: When every pod had a node.}
                  inPlace: {type: boolean, description: 'It takes over room of the attempt before, which lost a
                      node or a pod.'}
                  yieldsTo:
                    type: array
                    description: The UIDs of the jobs in whose kept room it started opportunistically. It stops
                      when one can start.
                    items: {type: string}
                  sequential: {type: boolean, description: Its pods come and go by design.}
                  independent: {type: boolean, description: 'Its pods don''t need each other. Once it runs, its
                      roles follow the pods that it has.'}
                  resumes: {type: boolean, description: Its copy starts from the progress of earlier attempts.}
                  podEnds:
                    type: object
                    description: What an independent Job's own counts don't tell apart. Pods are named by the start
                      of their UID.
                    properties:
                      interruptedIndexes: {type: string, description: Those whose last pod was told to stop.}
                      falseSuccesses:
                        type: array
                        description: The pods without an index that exited with 0 after they were told to stop,
                          and were counted.
                        items: {type: string}
                      ownFailures:
                        type: array
                        description: The first few pods that failed by themselves.
                        items: {type: string}
                  progress:
                    type: object
                    description: Of all the attempts, recorded while this one stops.
                    properties:
                      succeeded: {type: integer}
                      failed: {type: integer, description: The failed pods that count against the next attempt's
                          `backoffLimit`.}
                      forgiven: {type: integer, description: 'The others: those that were disrupted, and all of
                          a gang''s.'}
                      completedIndexes: {type: string}
                      failedIndexes: {type: string}
                      lastExit: {type: string, description: How the last pod to fail by itself ended.}
                  roles:
                    type: array
                    items:
                      required: [role, count, minCount]
                      type: object
                      properties:
                        role: {type: string}
                        count: {type: integer}
                        minCount: {type: integer}
                        requests:
                          type: object
                          description: 'Of one pod: millicores for CPU, whole units for the rest.'
                          additionalProperties: {type: integer}
                        leader: {type: boolean}
                        follows: {type: boolean}
                        elastic: {type: boolean}
                        fullCount: {type: integer, description: 'Set if it can be scaled: the pods that the job
                            asks for. `count` is then how many it was given.'}
                        nodes:
                          type: array
                          description: Beyond 2,000 nodes it is stored as one entry, named `zlib:` and the compressed
                            list in base64.
                          items:
                            required: [node, count]
                            type: object
                            properties:
                              node: {type: string}
                              count: {type: integer}
                              virtual: {type: boolean}
                              zone: {type: string}
                              shared: {type: boolean, description: One placeholder holds the room of all these pods.}
                        tolerations:
                          type: array
                          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        nodeTerms:
                          type: array
                          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        strictSkew: {type: integer}
                        stage: {type: integer, description: Roles are released in this order.}
                        state:
                          enum: [Waiting, Current, CarriedOver, Ended]
                          type: string
                          description: 'Whether it is of a later stage, of this one, or of an earlier one and still
                            running or complete. Default: "Current".'
                        awaitsCompletion:
                          type: array
                          items: {type: string}
                        inherits:
                          required: [role, pods, perPod]
                          type: object
                          description: Those pods join its `count` and its `nodes` when its wait ends.
                          properties:
                            role: {type: string}
                            pods: {type: integer}
                            perPod: {type: integer}
                        claims:
                          type: array
                          items:
                            required: [source]
                            type: object
                            description: One of a pod's resource claims, as it was read and charged on the member.
                            properties:
                              source: {type: string, description: 'The ResourceClaimTemplate or, if it is `shared`,
                                  the ResourceClaim.'}
                              shared: {type: boolean}
                              devices: {type: string, description: 'Its requests and constraints, as JSON. Default:
                                  "{}".'}
                              charge:
                                type: object
                                description: For each pod or, if it is `shared`, for all of the job's together.
                                additionalProperties: {type: integer}
                  jobDigest: {type: string, description: 'Of the job as it was planned, to tell later edits.'}
                  priority: {type: integer}
                  placedAt: {format: date-time, type: string}
                  startedAt: {format: date-time, type: string, description: From when its copy may exist.}
                  runningAt: {format: date-time, type: string, description: Unset again while a later stage starts.}
                  stageSince: {format: date-time, type: string, description: 'When the present stage became due,
                      unless it is the first.'}
                  restarts: {type: integer, description: How many of the job's own restarts its copy is to leave
                      out.}
                  newestPod: {format: date-time, type: string, description: By the member's clock. A pod made after
                      this replaces one of the gang.}
                  windingDown: {type: boolean, description: 'Some pod has succeeded, so that pods may be missing
                      without being lost.'}
                  unfinished:
                    type: object
                    description: From then on, the pods that each role keeps quota for. It only falls, as others
                      take that quota.
                    additionalProperties: {type: integer}
                  lastLoss: {format: date-time, type: string, description: When it last lost a pod that it can do
                      without.}
                  failingSince: {format: date-time, type: string, description: When its operator said Failed. The
                      verdict waits for signs of disruption.}
                  diagnosis:
                    required: [cause]
                    type: object
                    description: Of the last crash that its operator has dealt with in place.
                    properties:
                      cause: {type: string, description: '`hardware`, `peer` (only that another rank went away),
                          `user` or `unknown`.'}
                      culprit: {type: string, description: 'The pod where it began, if that shows.'}
                      summary: {type: string}
                      evidence:
                        type: array
                        description: Each is a pod's name, a colon, and a fact about it or a line of its log, which
                          a Dispatch withholds.
                        items: {type: string}
                  vacated: {type: boolean, description: 'Its room was given up when it failed, so others may have
                      it. Only its last pods are left to go.'}
                  grown:
                    type: object
                    description: The pods of each role that has more than it was admitted with. They are charged
                      if none can be seen.
                    additionalProperties: {type: integer}
                  shrinkage:
                    required: [size, by, message, at]
                    type: object
                    description: The latest.
                    properties:
                      size: {type: integer}
                      by: {type: string, description: The UID of the job that takes their room.}
                      message: {type: string}
                      at: {format: date-time, type: string}
                      endedAt: {format: date-time, type: string, description: When they had gone. From then on it
                          may grow again.}
                  waitsForMember: {type: boolean, description: 'The job''s `on-cluster-loss` is Wait. It is kept
                      here, since its pods may outlast the job.'}
                  lossSeconds: {type: integer, description: 'Likewise its `cluster-loss-seconds`. Default: 120.'}
                  passedClaim:
                    required: [by, maxRunSeconds]
                    type: object
                    description: The attempt was let into claimed room, because its `max-run-seconds` would end
                      it in time.
                    properties:
                      by: {type: string, description: The UID of the job that had the claim.}
                      maxRunSeconds: {type: integer, description: As it was then. A higher one counts only from
                          the next attempt.}
                  fence:
                    required: [leaseSeconds, graceSeconds, marginSeconds]
                    type: object
                    description: Set if the job's `on-cluster-loss` was Fence when this was placed.
                    properties:
                      leaseSeconds: {type: integer, description: For how long it runs on after the hub last renewed
                          its timer.}
                      graceSeconds: {type: integer, description: The longest grace period of its pods.}
                      marginSeconds: {type: number}
              departure:
                required: [cause, message, at]
                type: object
                description: Why the current attempt must end.
                properties:
                  cause: {type: string}
                  message: {type: string}
                  at: {format: date-time, type: string}
                  failover: {type: boolean, description: It counts against `max-failovers`.}
                  final: {type: boolean, description: 'It has no failover left, so the job fails.'}
                  patient: {type: boolean, description: 'The attempt runs on until there is room elsewhere, however
                      long that takes.'}
                  stoppingSince: {format: date-time, type: string, description: Absent while the attempt runs on
                      and its replacement is reserved.}
                  leaderHit: {type: boolean, description: 'The leader was told to stop, so its clean exit is a checkpoint
                      and not success.'}
                  afresh: {type: boolean, description: The pods that have failed so far don't count against the
                      next attempt.}
                  inPlace: {type: boolean, description: 'It lost a node or a pod, and the next attempt may keep
                      the rest of its room.'}
                  to: {type: string}
                  by: {type: string, description: The UID of the job that takes its room.}
              arrival: {type: integer, description: 'The job''s resourceVersion when it was first seen, which orders
                  jobs made in one second.'}
              failovers: {type: integer}
              restarts: {type: integer, description: 'How often the job''s own retry policy has begun it anew. Each
                  time is an attempt, and no failover.'}
              retries: {type: integer, description: How many of its `max-retries` it has used.}
              lastCrash:
                required: [attempt, cluster, nodes, at, until]
                type: object
                description: The job's last failure, for as long as a fault of one of its nodes would still explain
                  it.
                properties:
                  attempt: {type: integer}
                  cluster: {type: string}
                  nodes:
                    type: array
                    description: Compressed beyond 2,000, like a role's.
                    items: {type: string}
                  at: {format: date-time, type: string}
                  until: {format: date-time, type: string}
                  hadDevices: {type: boolean}
                  retried: {type: boolean, description: It used one of the job's retries.}
                  undecided: {type: boolean, description: 'The job fails at `until`, unless such a fault shows first.'}
              streak: {type: integer, description: Failovers in quick succession.}
              placements: {type: integer}
              disruptedAt: {format: date-time, type: string, description: 'When it last lost an attempt, until it
                  runs again.'}
              notBefore: {format: date-time, type: string, description: 'Repeated failovers back off, and so do
                  retries and starts that get stuck.'}
              stuckStarts: {type: integer, description: 'Attempts in a row whose pods or containers couldn''t be
                  made, or not in time.'}
              hopelessVersion: {type: string, description: 'The version of the job that no member would take. It
                  is tried again, but without preempting.'}
              sharesRoom: {type: boolean, description: 'Its stages would never fit side by side, so each takes over
                  the room of the one before.'}
              unheldOn:
                type: array
                description: The members whose operator made no pods beside its placeholders. It falls back to Check
                  there.
                items: {type: string}
              activeSince: {format: date-time, type: string, description: From when its own deadline counts. Suspension
                  and preemption by a queue reset it.}
              maxRunSeconds: {type: integer, description: 'The limit that is in force, from its annotation or its
                  queue.'}
              runSeconds: {type: number, description: 'For how long it has run, without the time since the placement''s
                  `runningAt`.'}
              progress:
                type: object
                description: Of the attempts that are over.
                properties:
                  succeeded: {type: integer}
                  failed: {type: integer, description: The failed pods that count against the next attempt's `backoffLimit`.}
                  forgiven: {type: integer, description: 'The others: those that were disrupted, and all of a gang''s.'}
                  completedIndexes: {type: string}
                  failedIndexes: {type: string}
                  lastExit: {type: string, description: How the last pod to fail by itself ended.}
              setbacks:
                type: array
                items:
                  required: [cluster, until, code, message]
                  type: object
                  description: A member that just failed the job.
                  properties:
                    cluster: {type: string}
                    until: {format: date-time, type: string}
                    barred: {type: boolean, description: Not tried at all until then. Otherwise it is only tried
                        last.}
                    permanent: {type: boolean, description: It refuses the job as it is written.}
                    jobVersion: {type: string, description: 'Set where the job may be at fault. Any edit of the
                        job, or its suspension, then ends the setback.'}
                    code: {type: string}
                    message: {type: string}
              nodeSetbacks:
                type: array
                items:
                  required: [cluster, node, until, message]
                  type: object
                  description: A node whose kubelet just turned one of the job's pods away. The job keeps off it
                    until then.
                  properties:
                    cluster: {type: string}
                    node: {type: string}
                    until: {format: date-time, type: string}
                    message: {type: string}
              scaleUpSetbacks:
                type: array
                items:
                  required: [cluster, failures, jobVersion, message]
                  type: object
                  description: A member that didn't add the nodes for a job. Room that it has stays open to the
                    job.
                  properties:
                    cluster: {type: string}
                    failures: {type: integer, description: In a row.}
                    until: {format: date-time, type: string, description: Until then it isn't asked again. Afterwards
                        it is asked after the members that failed less often.}
                    permanent: {type: boolean, description: There is no sign that it has any node that could hold
                        the job.}
                    ignoresRequests: {type: boolean, description: 'Nothing accepted the job''s ProvisioningRequest,
                        so placeholders do the asking next time.'}
                    jobVersion: {type: string, description: 'Any edit of the job, or its suspension, ends the setback.'}
                    message: {type: string}
              dataCluster: {type: string, description: 'Where it last ran, and so where the data of its claims is.'}
              visited:
                type: array
                description: The members that may still hold something of it.
                items: {type: string}
              observedRequests:
                type: object
                description: Real pod sizes by role, where a pod outgrew its placeholder.
                additionalProperties:
                  type: object
                  additionalProperties: {type: integer}
              observedDigest: {type: string, description: Of the job whose pods those were.}
              carriedLabels:
                type: object
                description: What a policy's state preservation took from the last attempt, for the next.
                additionalProperties: {type: string}
              recovering: {type: boolean, description: 'It lost its room to a disruption, and so is first in its
                  queue.'}
              usage:
                required: [at, spans]
                type: object
                description: What the ledger may not have had yet. It goes with other changes, so it is often out
                  of date.
                properties:
                  at: {format: date-time, type: string}
                  spans:
                    type: array
                    items:
                      required: [cluster, resource, since]
                      type: object
                      description: GPUs of one kind that the job's pods held for a time.
                      properties:
                        cluster: {type: string}
                        resource: {type: string}
                        flavor: {type: string}
                        gpus: {type: number}
                        since: {format: date-time, type: string}
                        until: {format: date-time, type: string, description: Absent if they were still held.}
                        attempt: {type: integer, description: Given while that attempt may yet be interrupted.}
                        attemptGpuSeconds: {type: number, description: What an interruption would then have lost.}
                        lostGpuSeconds: {type: number}
              finishedAt: {format: date-time, type: string}
              history:
                type: array
                items:
                  required: [at, event, message, attempt]
                  type: object
                  properties:
                    at: {format: date-time, type: string}
                    event: {type: string}
                    message: {type: string}
                    attempt: {type: integer}
                    cluster: {type: string}
                    cause: {type: string}
                    pod: {type: string}
                    exitCode: {type: integer}
                    log: {type: string, description: The failing pod's last lines. Only earlier releases stored
                        them here. `history` fills them in.}
                    node: {type: string, description: Where the attempt's failure began.}
                    diagnosis:
                      required: [cause]
                      type: object
                      description: Why an attempt failed, by its pods' exits, their last lines and their nodes'
                        health.
                      properties:
                        cause: {type: string, description: '`hardware`, `peer` (only that another rank went away),
                            `user` or `unknown`.'}
                        culprit: {type: string, description: 'The pod where it began, if that shows.'}
                        summary: {type: string}
                        evidence:
                          type: array
                          description: Each is a pod's name, a colon, and a fact about it or a line of its log,
                            which a Dispatch withholds.
                          items: {type: string}
                    lostSeconds: {type: number, description: From the disruption until it ran again.}
        required: [spec]
    subresources: {}
    additionalPrinterColumns:
    - {name: Queue, jsonPath: .status.queue, type: string, priority: 0}
    - {name: User, jsonPath: .status.user, type: string, priority: 1}
    - {name: Phase, jsonPath: .status.phase, type: string, priority: 0}
    - {name: Cluster, jsonPath: .status.cluster, type: string, priority: 0}
    - {name: Attempt, jsonPath: .status.attempt, type: integer, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Reason, jsonPath: .status.reason, type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: declaredkinds.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Cluster
  names:
    kind: DeclaredKind
    listKind: DeclaredKindList
    plural: declaredkinds
    singular: declaredkind
    shortNames: []
    categories: [fleet]
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-validations:
        - {message: 'metadata.name must be PLURAL.GROUP, as its CRD''s is', rule: self.metadata.name == self.spec.plural
            + '.' + self.spec.group}
        - {fieldPath: .spec.plural, message: 'is built in, and can''t be declared', rule: '!(self.metadata.name
            in [''clustertrainingruntimes.trainer.kubeflow.org'', ''computedomains.resource.nvidia.com'', ''jobs.batch'',
            ''jobsets.jobset.x-k8s.io'', ''mpijobs.kubeflow.org'', ''pytorchjobs.kubeflow.org'', ''rayjobs.ray.io'',
            ''resourceclaimtemplates.resource.k8s.io'', ''sparkapplications.sparkoperator.k8s.io'', ''tfjobs.kubeflow.org'',
            ''trainingruntimes.trainer.kubeflow.org'', ''trainjobs.trainer.kubeflow.org'', ''xgboostjobs.kubeflow.org''])'}
        description: A kind of job that is [declared](declared-kinds.md), and has no code.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [group, version, kind, plural, roles, status]
            type: object
            x-kubernetes-validations:
            - {fieldPath: .group, message: 'belongs to Kubernetes or to the hub, and holds no jobs', rule: '![''k8s.io'',
                ''kubernetes.io'', ''fleet-dispatcher.dev'', ''policy.karmada.io'', ''policy.one.alibabacloud.com'',
                ''placement.kubernetes-fleet.io'', ''scheduling.x-k8s.io'', ''scheduling.alibabacloud.com'', ''apps.kruise.io''].exists(g,
                self.group == g || self.group.endsWith(''.'' + g))'}
            - {fieldPath: .version, message: 'can''t change, since jobs are stored under it', rule: self.version
                == oldSelf.version}
            - {fieldPath: .kind, message: 'can''t change, since jobs are stored under it', rule: self.kind == oldSelf.kind}
            - {fieldPath: .qualified, message: 'can''t change, since Dispatches are named by it', rule: 'self.?qualified.orValue(false)
                == oldSelf.?qualified.orValue(false)'}
            description: A kind of job, without code.
            properties:
              group: {maxLength: 120, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$',
                type: string}
              version: {maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$', type: string}
              kind: {maxLength: 59, pattern: '^[A-Z][A-Za-z0-9]*$', type: string}
              plural: {maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$', type: string}
              shortNames:
                maxItems: 10
                type: array
                items: {maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$', type: string}
              qualified: {type: boolean, description: 'Call it `KIND.GROUP`, as another declared kind has its name.
                  A built-in kind''s namesake always is.'}
              roles:
                maxItems: 20
                minItems: 1
                type: array
                items:
                  required: [path, form]
                  type: object
                  x-kubernetes-validations:
                  - {fieldPath: .name, message: 'is for the form Single, which needs it', rule: (self.form == 'Single')
                      == has(self.name)}
                  - {fieldPath: .namePath, message: is only for the form List, rule: self.form == 'List' || !has(self.namePath)}
                  description: Where a job has one role, or a list or map of them. Paths other than `path` start
                    from a role.
                  properties:
                    path: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)*$', type: string, description: 'Of
                        the role, or of the list or map.'}
                    form:
                      enum: [Single, List, Map]
                      type: string
                      description: In a Map, the keys name the roles.
                    name: {maxLength: 63, pattern: '^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$', type: string, description: Of
                        a Single role.}
                    namePath: {maxLength: 200, pattern: '^[A-Za-z_][-A-Za-z0-9_]*(\.[A-Za-z_][-A-Za-z0-9_]*)*$',
                      type: string, description: In a List. Absent means `name`.}
                    namePrefix: {maxLength: 63, pattern: '^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$', type: string,
                      description: 'With its index, names a List''s role that has no name. Without it, such a role
                        is refused.'}
                    names:
                      maxItems: 20
                      type: array
                      description: The only roles that the operator knows, in any case and in the gang's order.
                      items: {maxLength: 63, pattern: '^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$', type: string}
                    optional: {type: boolean, description: A job may lack it.}
                    templatePath: {maxLength: 200, pattern: '^[A-Za-z_][-A-Za-z0-9_]*(\.[A-Za-z_][-A-Za-z0-9_]*)*$',
                      type: string, description: 'Of a whole pod template, with `metadata` and `spec`. Default:
                        "template".'}
                    container: {maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$', type: string, description: A
                        container that the template must have.}
                    replicasPath: {maxLength: 200, pattern: '^[A-Za-z_][-A-Za-z0-9_]*(\.[A-Za-z_][-A-Za-z0-9_]*)*$',
                      type: string}
                    defaultReplicas: {maximum: 20000, minimum: 0, type: integer, description: 'Default: 1.'}
                    minReplicasPath: {maxLength: 200, pattern: '^[A-Za-z_][-A-Za-z0-9_]*(\.[A-Za-z_][-A-Za-z0-9_]*)*$',
                      type: string, description: 'The job survives a lost pod while this many remain. Absent, it
                        needs all.'}
                    restartPolicyPath: {maxLength: 200, pattern: '^[A-Za-z_][-A-Za-z0-9_]*(\.[A-Za-z_][-A-Za-z0-9_]*)*$',
                      type: string, description: What the operator puts in place of the template's own.}
                    defaultRestartPolicy:
                      enum: [Always, OnFailure, Never]
                      type: string
                    dependsOn:
                      maxItems: 20
                      type: array
                      description: The roles that the operator waits for before it makes this one's pods.
                      items: {maxLength: 63, pattern: '^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$', type: string}
                    dependsOnPath: {maxLength: 200, pattern: '^[A-Za-z_][-A-Za-z0-9_]*(\.[A-Za-z_][-A-Za-z0-9_]*)*$',
                      type: string, description: Of a list of more such names.}
                    dependsUntil:
                      enum: [Running, Completed]
                      type: string
                      description: 'What it waits for. Roles that wait for completion reuse the earlier roles''
                        quota. Default: "Running".'
              leaders:
                maxItems: 20
                type: array
                description: Roles whose success is the job's. `logs` shows theirs.
                items: {maxLength: 63, pattern: '^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$', type: string}
              pods:
                type: object
                description: What the operator does to pods.
                properties:
                  jobNameLabel: {maxLength: 253, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$',
                    type: string, description: 'Holds the job''s name. The hub refuses pods that have it, and those
                      that such a job owns.'}
                  roleLabel: {maxLength: 253, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$',
                    type: string, description: 'Holds the role''s name, in lower case.'}
                  indexLabel: {maxLength: 253, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$',
                    type: string, description: 'Numbers a role''s pods, for `logs --index`.'}
                  indexedNames: {type: boolean, description: 'Pods are named JOB-ROLE-INDEX, which must fit in 63
                      characters.'}
                  defaults:
                    maxItems: 4
                    type: array
                    items:
                      required: [field]
                      type: object
                      description: A field that the operator gives to the pods whose template lacks it.
                      properties:
                        field:
                          enum: [schedulerName, priorityClassName, serviceAccountName, runtimeClassName]
                          type: string
                        path: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: Where
                            the job may set it.}
                        value: {maxLength: 253, minLength: 1, type: string, description: Otherwise.}
                  cleanPolicy:
                    enum: [None, Running, All]
                    type: string
                    description: 'Which pods it may delete by itself, as when the job ends. Default: "Running".'
                  cleanPolicyPath: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string,
                    description: Where a job may choose one of the same three.}
              suspendPath: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: 'Of
                  a boolean. Without one, a job is suspended by the annotation `fleet-dispatcher.dev/suspend`.'}
              ttlPath: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: 'Of
                  the seconds that a finished job stays. The hub applies it, and the copy lacks it.'}
              deadlinePath: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: Of
                  the seconds that it may be active.}
              restartLimitPath: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: Of
                  the container restarts at which the operator fails it.}
              retries:
                required: [countPath, limitPath]
                type: object
                description: For an operator that begins a failed job anew. Each retry becomes an attempt, with
                  room of its own.
                properties:
                  countPath: {maxLength: 200, pattern: '^status(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string}
                  limitPath: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: A
                      copy gets what earlier attempts have left of it.}
                  defaultLimit: {maximum: 2147483647, minimum: 0, type: integer}
                  failsAtLimit: {type: boolean, description: 'The job fails when the count reaches the limit, and
                      not after. A limit of 0 is then the default.'}
              priorityClassPath: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: 'Of
                  the class that orders it in its queue. Absent, its pods'' does.'}
              minAvailablePath: {maxLength: 200, pattern: '^spec(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: 'Of
                  the fewest pods with which the operator would start it. We wait for all, and warn of that.'}
              omittedPaths:
                maxItems: 20
                type: array
                description: Other fields that the copy must lack, such as a `managedBy`.
                items: {maxLength: 200, pattern: '^spec(\.([A-Za-z_][-A-Za-z0-9_]*|\*))*\.[A-Za-z_][-A-Za-z0-9_]*$',
                  type: string}
              references:
                maxItems: 20
                type: array
                items:
                  required: [kind, path]
                  type: object
                  description: An object that the job names outside its pod templates.
                  properties:
                    kind:
                      enum: [ConfigMap, Secret, PersistentVolumeClaim]
                      type: string
                    path: {maxLength: 200, pattern: '^spec(\.([A-Za-z_][-A-Za-z0-9_]*|\*))*\.[A-Za-z_][-A-Za-z0-9_]*$',
                      type: string}
              status:
                required: [succeeded, failed]
                type: object
                x-kubernetes-validations:
                - {fieldPath: .phasePath, message: give it or conditionsPath, rule: has(self.phasePath) != has(self.conditionsPath)}
                description: How to read a copy's status, and to write the hub's. A state's first value is the one
                  written.
                properties:
                  phasePath: {maxLength: 200, pattern: '^status(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: Of
                      a field that holds one of the values below.}
                  conditionsPath: {maxLength: 200, pattern: '^status(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string,
                    description: 'Or of a list of conditions, whose types are the values below.'}
                  pending:
                    maxItems: 20
                    type: array
                    items: {maxLength: 253, minLength: 1, type: string}
                  running:
                    maxItems: 20
                    type: array
                    items: {maxLength: 253, minLength: 1, type: string}
                  suspended:
                    maxItems: 20
                    type: array
                    description: Without any, a suspended job is shown as pending.
                    items: {maxLength: 253, minLength: 1, type: string}
                  succeeded:
                    maxItems: 20
                    minItems: 1
                    type: array
                    items: {maxLength: 253, minLength: 1, type: string}
                  failed:
                    maxItems: 20
                    minItems: 1
                    type: array
                    items: {maxLength: 253, minLength: 1, type: string}
                  messagePath: {maxLength: 200, pattern: '^status(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string, description: Of
                      the text that goes with a phase.}
                  transitionTimePath: {maxLength: 200, pattern: '^status(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string,
                    description: Of the time when the phase last changed.}
                  startTimePath: {maxLength: 200, pattern: '^status(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string}
                  completionTimePath: {maxLength: 200, pattern: '^status(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string}
                  copiedPaths:
                    maxItems: 30
                    type: array
                    description: The other fields that the hub's job shows of its copy.
                    items: {maxLength: 200, pattern: '^status(\.[A-Za-z_][-A-Za-z0-9_]*)+$', type: string}
                  activePaths:
                    maxItems: 10
                    type: array
                    description: Those that count live pods, and so are lowered when pods are lost. A `*` is a role.
                    items: {maxLength: 200, pattern: '^status(\.([A-Za-z_][-A-Za-z0-9_]*|\*))*\.[A-Za-z_][-A-Za-z0-9_]*$',
                      type: string}
                  failedPaths:
                    maxItems: 10
                    type: array
                    description: The counts of failed pods.
                    items: {maxLength: 200, pattern: '^status(\.([A-Za-z_][-A-Za-z0-9_]*|\*))*\.[A-Za-z_][-A-Za-z0-9_]*$',
                      type: string}
                  deadlineWords: {maxLength: 253, minLength: 1, type: string, description: Text in a failure's reason
                      or message that means that the job passed its deadline.}
                  restartLimitWords: {maxLength: 253, minLength: 1, type: string, description: The same for containers
                      that restarted too often.}
                  defaults: {type: object, description: 'Fields of `status` that the kind''s CRD requires, with
                      values for a job that has no copy.', x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            properties:
              conditions:
                type: array
                description: '`Served` says whether new jobs are taken, and `Accepted` whether the spec as it stands
                  is in force.'
                items:
                  required: [type, status, reason, lastTransitionTime]
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {format: date-time, type: string}
              inForce: {type: object, description: The last spec that was accepted. Controllers and commands go
                  by it., x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Kind, jsonPath: .spec.kind, type: string, priority: 0}
    - {name: Served, jsonPath: '.status.conditions[?(@.type=="Served")].status', type: string, priority: 0}
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queries.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Cluster
  names:
    kind: Query
    listKind: QueryList
    plural: queries
    singular: query
    shortNames: []
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: A question from the command line or the Python API to the controller. It lasts for seconds.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [question, publicKey]
            type: object
            properties:
              question: {maxLength: 32, type: string}
              namespace: {maxLength: 63, type: string, description: 'Where the asker''s right was checked, and all
                  that the answer may draw on. Empty means everywhere.'}
              group: {maxLength: 253, type: string}
              resource: {maxLength: 253, type: string, description: 'With `group`, the kind that `get` asks about.'}
              user: {maxLength: 512, type: string, description: 'Who asks, where that is recorded. The admission
                  policy lets through no name but the asker''s own.'}
              arguments: {type: object, x-kubernetes-preserve-unknown-fields: true}
              publicKey: {maxLength: 64, type: string, description: The asker's one-time X25519 key.}
          status:
            type: object
            properties:
              accepted: {type: boolean, description: The controller is at work on an answer that takes a while.}
              answer: {type: string, description: Sealed to the asker's key.}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Question, jsonPath: .spec.question, type: string, priority: 0}
    - {name: Scope, jsonPath: .spec.namespace, type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: keptlogs.logs.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: logs.fleet-dispatcher.dev
  scope: Namespaced
  names:
    kind: KeptLog
    listKind: KeptLogList
    plural: keptlogs
    singular: keptlog
    shortNames: []
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: The ends of a job's logs. Only the controller reads it, for those who may read the job's logs.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              attempts:
                type: array
                items:
                  required: [attempt, cluster]
                  type: object
                  properties:
                    attempt: {type: integer}
                    cluster: {type: string}
                    tails:
                      type: array
                      items:
                        required: [source, data]
                        type: object
                        properties:
                          source:
                            required: [pod, uid]
                            type: object
                            description: A container whose log is read.
                            properties:
                              pod: {type: string}
                              uid: {type: string}
                              role: {type: string}
                              index: {type: integer, description: 'Its number in its role, where that is known.'}
                              container: {type: string}
                              created: {type: number}
                              exitCode: {type: integer, description: 'With the next two, set if the log ends in
                                  a crash.'}
                              reason: {type: string}
                              endedAt: {format: date-time, type: string}
                          leader: {type: boolean}
                          previous: {type: boolean, description: It is of a run after which the container was restarted.}
                          data: {type: string, description: 'The lines with their timestamps, in zlib and then base64.'}
                    quotes:
                      type: array
                      description: The evidence that is withheld from the attempt's diagnosis in the Dispatch.
                      items: {type: string}
                    pod: {type: string}
                    lastLines: {type: string, description: What `history` shows of that pod.}
    subresources: {}
    additionalPrinterColumns:
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcebindings.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Namespaced
  names:
    kind: ResourceBinding
    listKind: ResourceBindingList
    plural: resourcebindings
    singular: resourcebinding
    shortNames: [rb]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Where a policy has put some objects, and how they are doing there.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [source]
            type: object
            properties:
              source:
                required: [group, kind, namespace, name]
                type: object
                description: The object that is placed, or the policy that places several as one.
                properties:
                  group: {type: string}
                  kind: {type: string}
                  namespace: {type: string}
                  name: {type: string}
                  version: {type: string, description: 'Default: "v1".'}
              policy:
                required: [group, kind, namespace, name]
                type: object
                description: Absent when no policy selects it any more. Its copies then stay as they are.
                properties:
                  group: {type: string}
                  kind: {type: string}
                  namespace: {type: string}
                  name: {type: string}
                  version: {type: string, description: 'Default: "v1".'}
              resources:
                type: array
                items:
                  required: [group, kind, namespace, name]
                  type: object
                  description: An object is the same one in every version of its API.
                  properties:
                    group: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    version: {type: string, description: 'Default: "v1".'}
              dependencies:
                type: array
                items:
                  required: [group, kind, namespace, name]
                  type: object
                  description: An object is the same one in every version of its API.
                  properties:
                    group: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    version: {type: string, description: 'Default: "v1".'}
              retired:
                type: array
                description: No longer placed, and perhaps still on a member.
                items:
                  required: [group, kind, namespace, name]
                  type: object
                  description: An object is the same one in every version of its API.
                  properties:
                    group: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    version: {type: string, description: 'Default: "v1".'}
              onPolicyDeletion:
                enum: [Nothing, AllButData, All]
                type: string
                description: 'Default: "Nothing".'
              onSourceDeletion:
                enum: [Nothing, AllButData, All]
                type: string
                description: 'Default: "All".'
          status:
            type: object
            properties:
              policySnapshot: {type: string, description: The version of the policy that chose these members.}
              policyGeneration: {type: integer}
              group: {type: string}
              weightsDigest: {type: string, description: Static weights are applied again only when this changes.}
              targets:
                type: array
                items:
                  required: [cluster]
                  type: object
                  properties:
                    cluster: {type: string}
                    state:
                      enum: [Scheduled, Bound, Unscheduled, Removing]
                      type: string
                      description: 'Default: "Scheduled".'
                    replicas: {type: integer}
                    revision: {type: string, description: A digest of what this member is to have.}
                    boundAt: {format: date-time, type: string}
                    overrides:
                      type: array
                      items:
                        required: [group, kind, namespace, name]
                        type: object
                        description: An object is the same one in every version of its API.
                        properties:
                          group: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                          version: {type: string, description: 'Default: "v1".'}
                    labels:
                      type: object
                      description: State preserved from the copy that this one succeeds.
                      additionalProperties: {type: string}
                    waiting: {type: string, description: Why it doesn't have the latest revision.}
                    overrideFailed: {type: boolean}
                    progress:
                      required: [revision]
                      type: object
                      description: What was last seen of a revision on a member.
                      properties:
                        revision: {type: string}
                        applied: {type: boolean}
                        available: {type: boolean}
                        settling: {type: boolean, description: It will count as available once its waiting period
                            is over.}
                        readyReplicas: {type: integer}
                        failures:
                          type: array
                          description: What is not applied, or else what is not available.
                          items:
                            required: [resource, reason, message]
                            type: object
                            description: Something about one object on one member.
                            properties:
                              resource:
                                required: [group, kind, namespace, name]
                                type: object
                                description: An object is the same one in every version of its API.
                                properties:
                                  group: {type: string}
                                  kind: {type: string}
                                  namespace: {type: string}
                                  name: {type: string}
                                  version: {type: string, description: 'Default: "v1".'}
                              reason: {type: string}
                              message: {type: string}
                        drift:
                          type: array
                          description: Differences that the policy says to leave.
                          items:
                            required: [resource, reason, message]
                            type: object
                            description: Something about one object on one member.
                            properties:
                              resource:
                                required: [group, kind, namespace, name]
                                type: object
                                description: An object is the same one in every version of its API.
                                properties:
                                  group: {type: string}
                                  kind: {type: string}
                                  namespace: {type: string}
                                  name: {type: string}
                                  version: {type: string, description: 'Default: "v1".'}
                              reason: {type: string}
                              message: {type: string}
                    trouble:
                      required: [cause, since, due]
                      type: object
                      description: Why a member may lose its share.
                      properties:
                        cause: {type: string}
                        since: {format: date-time, type: string}
                        due: {format: date-time, type: string, description: 'From then on it does, if another member
                            can take it.'}
                    eviction:
                      required: [cause, purge, until]
                      type: object
                      properties:
                        cause: {type: string}
                        purge:
                          enum: [Gracefully, Directly, Never]
                          type: string
                        until: {format: date-time, type: string, description: When a graceful one stops waiting
                            for its successors.}
              shortfall: {type: string, description: Why the policy's wish is not met.}
              passedOver:
                type: array
                items:
                  required: [cluster, reason, message]
                  type: object
                  properties:
                    cluster: {type: string}
                    reason: {type: string}
                    message: {type: string}
              setbacks:
                type: array
                items:
                  required: [cluster, cause, until]
                  type: object
                  description: A member that just failed these objects, and gets no more of them for a while.
                  properties:
                    cluster: {type: string}
                    cause: {type: string}
                    until: {format: date-time, type: string}
              clusters: {type: string}
              available: {type: boolean}
              message: {type: string}
        required: [spec]
    subresources: {}
    additionalPrinterColumns:
    - {name: Policy, jsonPath: .spec.policy.name, type: string, priority: 0}
    - {name: Clusters, jsonPath: .status.clusters, type: string, priority: 0}
    - {name: Available, jsonPath: .status.available, type: boolean, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: .status.message, type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcebindings.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Cluster
  names:
    kind: ClusterResourceBinding
    listKind: ClusterResourceBindingList
    plural: clusterresourcebindings
    singular: clusterresourcebinding
    shortNames: [crb]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Where a policy has put cluster-wide objects, or whole namespaces.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [source]
            type: object
            properties:
              source:
                required: [group, kind, namespace, name]
                type: object
                description: The object that is placed, or the policy that places several as one.
                properties:
                  group: {type: string}
                  kind: {type: string}
                  namespace: {type: string}
                  name: {type: string}
                  version: {type: string, description: 'Default: "v1".'}
              policy:
                required: [group, kind, namespace, name]
                type: object
                description: Absent when no policy selects it any more. Its copies then stay as they are.
                properties:
                  group: {type: string}
                  kind: {type: string}
                  namespace: {type: string}
                  name: {type: string}
                  version: {type: string, description: 'Default: "v1".'}
              resources:
                type: array
                items:
                  required: [group, kind, namespace, name]
                  type: object
                  description: An object is the same one in every version of its API.
                  properties:
                    group: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    version: {type: string, description: 'Default: "v1".'}
              dependencies:
                type: array
                items:
                  required: [group, kind, namespace, name]
                  type: object
                  description: An object is the same one in every version of its API.
                  properties:
                    group: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    version: {type: string, description: 'Default: "v1".'}
              retired:
                type: array
                description: No longer placed, and perhaps still on a member.
                items:
                  required: [group, kind, namespace, name]
                  type: object
                  description: An object is the same one in every version of its API.
                  properties:
                    group: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    version: {type: string, description: 'Default: "v1".'}
              onPolicyDeletion:
                enum: [Nothing, AllButData, All]
                type: string
                description: 'Default: "Nothing".'
              onSourceDeletion:
                enum: [Nothing, AllButData, All]
                type: string
                description: 'Default: "All".'
          status:
            type: object
            properties:
              policySnapshot: {type: string, description: The version of the policy that chose these members.}
              policyGeneration: {type: integer}
              group: {type: string}
              weightsDigest: {type: string, description: Static weights are applied again only when this changes.}
              targets:
                type: array
                items:
                  required: [cluster]
                  type: object
                  properties:
                    cluster: {type: string}
                    state:
                      enum: [Scheduled, Bound, Unscheduled, Removing]
                      type: string
                      description: 'Default: "Scheduled".'
                    replicas: {type: integer}
                    revision: {type: string, description: A digest of what this member is to have.}
                    boundAt: {format: date-time, type: string}
                    overrides:
                      type: array
                      items:
                        required: [group, kind, namespace, name]
                        type: object
                        description: An object is the same one in every version of its API.
                        properties:
                          group: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                          version: {type: string, description: 'Default: "v1".'}
                    labels:
                      type: object
                      description: State preserved from the copy that this one succeeds.
                      additionalProperties: {type: string}
                    waiting: {type: string, description: Why it doesn't have the latest revision.}
                    overrideFailed: {type: boolean}
                    progress:
                      required: [revision]
                      type: object
                      description: What was last seen of a revision on a member.
                      properties:
                        revision: {type: string}
                        applied: {type: boolean}
                        available: {type: boolean}
                        settling: {type: boolean, description: It will count as available once its waiting period
                            is over.}
                        readyReplicas: {type: integer}
                        failures:
                          type: array
                          description: What is not applied, or else what is not available.
                          items:
                            required: [resource, reason, message]
                            type: object
                            description: Something about one object on one member.
                            properties:
                              resource:
                                required: [group, kind, namespace, name]
                                type: object
                                description: An object is the same one in every version of its API.
                                properties:
                                  group: {type: string}
                                  kind: {type: string}
                                  namespace: {type: string}
                                  name: {type: string}
                                  version: {type: string, description: 'Default: "v1".'}
                              reason: {type: string}
                              message: {type: string}
                        drift:
                          type: array
                          description: Differences that the policy says to leave.
                          items:
                            required: [resource, reason, message]
                            type: object
                            description: Something about one object on one member.
                            properties:
                              resource:
                                required: [group, kind, namespace, name]
                                type: object
                                description: An object is the same one in every version of its API.
                                properties:
                                  group: {type: string}
                                  kind: {type: string}
                                  namespace: {type: string}
                                  name: {type: string}
                                  version: {type: string, description: 'Default: "v1".'}
                              reason: {type: string}
                              message: {type: string}
                    trouble:
                      required: [cause, since, due]
                      type: object
                      description: Why a member may lose its share.
                      properties:
                        cause: {type: string}
                        since: {format: date-time, type: string}
                        due: {format: date-time, type: string, description: 'From then on it does, if another member
                            can take it.'}
                    eviction:
                      required: [cause, purge, until]
                      type: object
                      properties:
                        cause: {type: string}
                        purge:
                          enum: [Gracefully, Directly, Never]
                          type: string
                        until: {format: date-time, type: string, description: When a graceful one stops waiting
                            for its successors.}
              shortfall: {type: string, description: Why the policy's wish is not met.}
              passedOver:
                type: array
                items:
                  required: [cluster, reason, message]
                  type: object
                  properties:
                    cluster: {type: string}
                    reason: {type: string}
                    message: {type: string}
              setbacks:
                type: array
                items:
                  required: [cluster, cause, until]
                  type: object
                  description: A member that just failed these objects, and gets no more of them for a while.
                  properties:
                    cluster: {type: string}
                    cause: {type: string}
                    until: {format: date-time, type: string}
              clusters: {type: string}
              available: {type: boolean}
              message: {type: string}
        required: [spec]
    subresources: {}
    additionalPrinterColumns:
    - {name: Policy, jsonPath: .spec.policy.name, type: string, priority: 0}
    - {name: Clusters, jsonPath: .status.clusters, type: string, priority: 0}
    - {name: Available, jsonPath: .status.available, type: boolean, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: .status.message, type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicysnapshots.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Namespaced
  names:
    kind: SchedulingPolicySnapshot
    listKind: SchedulingPolicySnapshotList
    plural: schedulingpolicysnapshots
    singular: schedulingpolicysnapshot
    shortNames: []
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: One version of the way in which a policy chooses members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [policy, generation]
            type: object
            properties:
              policy:
                required: [group, kind, namespace, name]
                type: object
                description: An object is the same one in every version of its API.
                properties:
                  group: {type: string}
                  kind: {type: string}
                  namespace: {type: string}
                  name: {type: string}
                  version: {type: string, description: 'Default: "v1".'}
              generation: {type: integer, description: The policy's generation when it first chose members in this
                  way.}
              placement: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources: {}
    additionalPrinterColumns:
    - {name: Policy, jsonPath: .spec.policy.name, type: string, priority: 0}
    - {name: Generation, jsonPath: .spec.generation, type: integer, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterschedulingpolicysnapshots.fleet-dispatcher.dev
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: fleet-dispatcher.dev
  scope: Cluster
  names:
    kind: ClusterSchedulingPolicySnapshot
    listKind: ClusterSchedulingPolicySnapshotList
    plural: clusterschedulingpolicysnapshots
    singular: clusterschedulingpolicysnapshot
    shortNames: []
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: One version of the way in which a cluster-wide policy chooses members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [policy, generation]
            type: object
            properties:
              policy:
                required: [group, kind, namespace, name]
                type: object
                description: An object is the same one in every version of its API.
                properties:
                  group: {type: string}
                  kind: {type: string}
                  namespace: {type: string}
                  name: {type: string}
                  version: {type: string, description: 'Default: "v1".'}
              generation: {type: integer, description: The policy's generation when it first chose members in this
                  way.}
              placement: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources: {}
    additionalPrinterColumns:
    - {name: Policy, jsonPath: .spec.policy.name, type: string, priority: 0}
    - {name: Generation, jsonPath: .spec.generation, type: integer, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
