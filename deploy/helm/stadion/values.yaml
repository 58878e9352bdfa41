# Any Agones values file fits. A key that is not listed here has no effect, and the install notes name it.

# Every component, and each game's SDK server, runs this one image.
image:
  registry: ""
  repository: "" # required
  tag: "" # the chart's version, if empty
  digest: "" # wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: [] # names; each game namespace needs them too

# It is part of the Deployments' selectors, which cannot change when an Agones release is upgraded to this chart.
nameOverride: agones
fullnameOverride: ""

gameservers:
  namespaces: [default] # each must exist
  minPort: 7000
  maxPort: 8000
  additionalPortRanges: {} # name: [min, max]
  podPreserveUnknownFields: false
  selectableFields: [.status.state, .status.nodeName]
  lists:
    maxItems: 1000

agones:
  featureGates: "" # as in "PlayerTracking=true&ProcessorAllocator=false"
  cloudProduct: auto # or generic, or gke-autopilot
  rbacEnabled: true
  registerServiceAccounts: true
  registerWebhooks: true
  registerApiService: true
  createPriorityClass: true
  priorityClassName: agones-system
  requireDedicatedNodes: false
  crds:
    install: true
  sdkServer:
    requestsRateLimit: 500ms
  image:
    sdk: {cpuRequest: 30m, cpuLimit: 0, memoryRequest: 0, memoryLimit: 0, alwaysPull: false} # 0 means none
  metrics:
    prometheusEnabled: true
    prometheusServiceDiscovery: true
    serviceMonitor: {enabled: false, interval: 30s, additionalLabels: {}}

  serviceaccount:
    controller:
      create: true
      name: agones-controller
      annotations: {}
      labels: {}
      role: {create: true, name: agones-controller, annotations: {}}
    extensions:
      create: true
      name: agones-extensions
      annotations: {}
      labels: {}
      role: {create: true, name: agones-extensions, annotations: {}}
    allocator:
      create: true
      name: agones-allocator
      annotations: {}
      labels: {}
      role: {create: true, name: agones-allocator, annotations: {}}
    processor:
      create: true
      name: agones-processor
      annotations: {}
      labels: {}
      role: {create: true, name: agones-processor, annotations: {}}
    ping:
      create: true
      name: agones-ping
      annotations: {}
      labels: {}
    sdk:
      create: true
      name: agones-sdk
      annotations: {} # by namespace
      labels: {}
      role: {create: true, name: agones-sdk, annotations: {}}

  controller:
    # Every component takes these. Set them on each; they are not inherited.
    <<: &component
      replicas: 2
      replicaCount: null # the same as replicas, and wins
      resources: {}
      labels: {}
      annotations: {}
      nodeSelector: {}
      affinity: {} # replaces the preference for nodes labelled agones.dev/agones-system
      tolerations:
        - {key: agones.dev/agones-system, operator: Equal, value: "true", effect: NoExecute}
      topologySpreadConstraints: []
      schedulerName: ""
      dnsPolicy: ""
      restartPolicy: Always
      terminationGracePeriodSeconds: null # three readiness windows, or 30 without a readiness setting
      updateStrategy: {}
      command: [/stadion]
      env: []
      extraEnvVars: []
      extraVolumes: []
      extraVolumeMounts: []
      healthCheck: {initialDelaySeconds: 3, periodSeconds: 3, failureThreshold: 3, timeoutSeconds: 1}
    pdb: {minAvailable: 1, maxUnavailable: null} # maxUnavailable wins; one replica gets no budget
    logLevel: info
    http: {port: 8080}
    leaderElection: true # even one replica has company during an upgrade
    controllers: "*"
    safeToEvict: false # with one replica
    numWorkers: 100
    maxGameServerCreationsPerBatch: 64
    maxGameServerDeletionsPerBatch: 64
    maxPodPendingCount: 5000
    # The webhooks' certificate, which may be set here or under extensions. With generateTLS, Stadion issues it at
    # run time. Otherwise give tlsCert and tlsKey, or set disableSecret and supply the Secret, as cert-manager does.
    generateTLS: true
    tlsCert: ""
    tlsKey: ""
    disableSecret: false
    allocationApiService: {annotations: {}, disableCaBundle: false}
    validatingWebhook: {annotations: {}, disableCaBundle: false}
    mutatingWebhook: {annotations: {}, disableCaBundle: false}

  extensions:
    <<: *component
    readiness: &readiness {initialDelaySeconds: 3, periodSeconds: 3, failureThreshold: 3}
    pdb: {minAvailable: 1, maxUnavailable: null}
    logLevel: info
    http: {port: 8080}
    webhooks: {port: 8081}
    hostNetwork: false
    numWorkers: 100
    generateTLS: true
    tlsCert: ""
    tlsKey: ""
    disableSecret: false
    allocationApiService: {annotations: {}, disableCaBundle: false}
    validatingWebhook: {annotations: {}, disableCaBundle: false}
    mutatingWebhook: {annotations: {}, disableCaBundle: false}

  ping:
    <<: *component
    install: true
    pdb: {enabled: false, minAvailable: 1, maxUnavailable: null}
    http:
      <<: &service
        serviceType: LoadBalancer
        loadBalancerIP: ""
        loadBalancerSourceRanges: []
        externalTrafficPolicy: Cluster
        ipFamilyPolicy: ""
        ipFamilies: []
        annotations: {}
      expose: true
      port: 80
      nodePort: 0
      response: ok
    udp:
      <<: *service
      expose: true
      port: 50000
      nodePort: 0
      rateLimit: 20

  allocator:
    <<: *component
    install: true
    replicas: 3
    readiness: *readiness
    pdb: {enabled: false, minAvailable: 1, maxUnavailable: null}
    logLevel: info
    disableTLS: false
    disableMTLS: false
    disableSecretCreation: false
    generateTLS: true
    tlsCert: ""
    tlsKey: ""
    generateClientTLS: true
    clientCAs: {} # file name, ending in .crt or .pem: PEM
    remoteAllocationTimeout: 10s # one call to another cluster
    totalRemoteAllocationTimeout: 30s # all the endpoints of one cluster
    readPolicySecrets: true # lets whoever forwards get any Secret, as a multi-cluster policy may name any
    service:
      <<: *service
      name: agones-allocator
      clusterIP: ""
      http: {enabled: true, port: 443, targetPort: 8443, portName: https, nodePort: 0, appProtocol: "", unallocatedStatusCode: 429}
      grpc: {enabled: true, port: 443, targetPort: 8443, portName: grpc, nodePort: 0, appProtocol: ""}
    serviceMetrics:
      name: agones-allocator-metrics-service
      annotations: {}
      http: {enabled: true, port: 8080, portName: http}

    processor:
      <<: *component
      resources:
        requests: {cpu: 10m, memory: 32Mi}
      readiness: *readiness
      pdb: {minAvailable: 1, maxUnavailable: null}
      logLevel: info
      http: {port: 8080}
      grpc: {port: 9090}
      leaderElection: {leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 2s}
