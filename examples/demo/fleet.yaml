apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: demo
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
              image: stadion # ignored by the process runtime
              command: [stadion, demo-game]
