# What the test cluster needs beyond the chart's defaults.
agones:
  featureGates: WasmAutoscaler=true&PlayerTracking=true&PlayerAllocationFilter=true
  image:
    sdk:
      cpuRequest: 1m # two cores hold few Pods at 30m
  allocator:
    service:
      serviceType: ClusterIP # nothing here gives out load balancers
    processor:
      resources:
        limits: {cpu: 500m, memory: 256Mi}
  ping:
    http: {serviceType: ClusterIP}
    udp: {serviceType: ClusterIP}
