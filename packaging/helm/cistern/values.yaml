image:
  # Where you have pushed the image. There is no public one.
  repository: ""
  tag: "" # The chart's appVersion
  pullSecrets: []

# Each has its own pools, so the server sees their sum.
replicas: 2

# Give one of these two: the name of a Secret with the key DATABASE_URL, or the name of a Secret with
# the key cistern.ini. The second is mounted at /etc/cistern, with any other keys, such as userlist.txt.
urlSecret: ""
configSecret: ""

# Any of the pooler's settings, such as max_client_conn: 10000. These win over cistern.ini.
settings:
  log_format: json
  # A new replica must soon be known to the others, which forward cancel requests to it.
  dns_max_ttl: 2
  dns_nxdomain_ttl: 2

# The name of a kubernetes.io/tls Secret. With it, clients must use TLS.
tlsSecret: ""
# The name of a Secret with the key ca.crt. With it, the server's certificate and name are verified.
serverCaSecret: ""

service:
  type: ClusterIP
  port: 5432
  annotations: {}

# In seconds. A pod that is told to stop takes clients for `delay`, and then gives them `timeout`.
drain:
  delay: 10
  timeout: 60

disruptionBudget:
  maxUnavailable: 1

# Both need the Prometheus Operator. Without them, pods carry the prometheus.io annotations.
monitoring:
  podMonitor: false
  alerts: false
  labels: {}

resources:
  requests: {cpu: 500m, memory: 128Mi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
