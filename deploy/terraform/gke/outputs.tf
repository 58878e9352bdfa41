output "host" {
  description = "The API server's URL. What uses it waits until there are nodes to run on."
  value       = "https://${google_container_cluster.primary.endpoint}"
  depends_on  = [google_container_node_pool.default, google_container_node_pool.agones-system]
}

output "cluster_ca_certificate" {
  description = "The API server's authority, as PEM."
  value       = one([for auth in google_container_cluster.primary.master_auth : base64decode(auth.cluster_ca_certificate)])
}

output "token" {
  description = "Your own access token, which lasts an hour."
  value       = data.google_client_config.default.access_token
  sensitive   = true
}

output "ports" {
  description = "The game ports, for the chart."
  value       = var.ports
}
