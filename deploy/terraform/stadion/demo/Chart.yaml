apiVersion: v2
name: stadion-demo
description: A small fleet of the demo game in Stadion's image
version: 0.1.0
