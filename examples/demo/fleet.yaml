apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: demo
  annotations:
    stadion.dev/runtime: process # on one machine: run `command` itself, and not the image
spec:
  # No `replicas`: the autoscaler sets it, and applying this file again leaves it alone.
  template:
    spec:
      ports:
        - name: game # the game reads the port to bind from STADION_PORT_GAME
          containerPort: 7654
      template:
        spec:
          containers:
            - name: game
              image: stadion
              command: [stadion, demo-game]
