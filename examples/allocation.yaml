# Takes a Ready server of the demo fleet, and tells the game which map to load.
apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
spec:
  selectors:
    - matchLabels:
        agones.dev/fleet: demo
  metadata:
    annotations:
      example.com/map: harbor
