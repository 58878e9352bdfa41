apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: demo
spec:
  fleetName: demo
  policy:
    type: Buffer
    buffer:
      bufferSize: 3 # Ready servers to keep beside those in a match
      maxReplicas: 20
