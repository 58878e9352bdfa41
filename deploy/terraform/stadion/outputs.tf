output "namespace" {
  description = "Where Stadion runs. What uses it waits until Stadion is ready."
  value       = helm_release.stadion.namespace
}

output "ports" {
  description = "The game ports, as the chart has them."
  value       = var.ports
}
