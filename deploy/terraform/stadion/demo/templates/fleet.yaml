apiVersion: agones.dev/v1
kind: Fleet
metadata: {name: demo}
spec:
  template:
    spec:
      ports: [{name: game, containerPort: 7654}]
      template:
        spec:
          containers: [{name: game, image: {{ quote .Values.image }}, command: [stadion, demo-game]}]
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata: {name: demo}
spec:
  fleetName: demo
  policy: {type: Buffer, buffer: {bufferSize: 3, maxReplicas: 20}}
