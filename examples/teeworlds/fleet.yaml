# A game that knows nothing of any SDK: `apt install teeworlds-server`.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: teeworlds
  annotations:
    stadion.dev/runtime: process
    stadion.dev/ready-when: port-open
    stadion.dev/max-allocated-age: 1h # it cannot say when its match is over
spec:
  replicas: 2
  template:
    spec:
      ports:
        - name: game
          containerPort: 8303
      template:
        spec:
          containers:
            - name: game
              image: teeworlds-server # on Kubernetes: an image of yours that has Debian's package
              command: [/usr/games/teeworlds-server]
              args:
                - sv_port $(STADION_PORT_GAME)
                - sv_name Stadion
                - sv_register 0 # stay off the public server list
