resource "google_service_account" "nodes" {
  count = var.create_node_service_account ? 1 : 0

  project = local.cluster.project
  # It may have 30 characters, and a cluster's name 40.
  account_id   = "stadion-nodes-${substr(sha1("${local.location}/${local.cluster.name}"), 0, 8)}"
  display_name = "Nodes of the cluster ${local.cluster.name}"
}

resource "google_project_iam_member" "nodes" {
  # To log and report metrics, to pull images, and to stream them.
  for_each = toset(var.create_node_service_account ? [
    "roles/container.defaultNodeServiceAccount", "roles/artifactregistry.reader", "roles/serviceusage.serviceUsageConsumer",
  ] : [])

  project = local.cluster.project
  role    = each.value
  member  = "serviceAccount:${google_service_account.nodes[0].email}"
}

locals {
  # Read from the grants, so that no node starts before it has them. Null is the project's default account.
  node_account = one(distinct([for grant in google_project_iam_member.nodes : trimprefix(grant.member, "serviceAccount:")]))
}
