#   toolfleet call -f examples/own-server words count_words '{"text": "to be or not to be"}'
# For a cluster, build and push this directory, and name the image below.
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: words
spec:
  image: registry.example.com/words:1.0.0
  command: [python, server.py] # local mode runs this, beside the manifest
