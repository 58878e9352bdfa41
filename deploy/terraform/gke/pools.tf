# Each pool is a resource of its own, at the address that it has in the state of those who come from Agones' module.

locals {
  game_tag = "game-server"
  oauth_scopes = formatlist("https://www.googleapis.com/auth/%s", [
    "devstorage.read_only", "logging.write", "monitoring", "service.management.readonly", "servicecontrol", "trace.append",
  ])
}

resource "google_container_node_pool" "default" {
  name       = "default"
  cluster    = google_container_cluster.primary.id
  version    = local.node_version
  node_count = local.cluster.autoscale ? null : local.cluster.initialNodeCount

  dynamic "autoscaling" {
    for_each = local.cluster.autoscale ? [local.cluster] : []
    content {
      min_node_count = autoscaling.value.minNodeCount
      max_node_count = autoscaling.value.maxNodeCount
    }
  }

  management {
    auto_upgrade = local.has_channel
  }

  node_config {
    service_account = local.node_account
    oauth_scopes    = local.oauth_scopes
    machine_type    = local.cluster.machineType
    tags            = [local.game_tag]
    gcfs_config {
      enabled = local.cluster.enableImageStreaming
    }
  }
}

resource "google_container_node_pool" "spot" {
  count = var.spot_pool == null ? 0 : 1

  name    = "spot"
  cluster = google_container_cluster.primary.id
  version = local.node_version

  autoscaling {
    min_node_count = var.spot_pool.min_nodes
    max_node_count = var.spot_pool.max_nodes
  }

  management {
    auto_upgrade = local.has_channel
  }

  node_config {
    service_account = local.node_account
    oauth_scopes    = local.oauth_scopes
    machine_type    = coalesce(var.spot_pool.machine_type, local.cluster.machineType)
    spot            = true
    tags            = [local.game_tag]
    gcfs_config {
      enabled = local.cluster.enableImageStreaming
    }
    dynamic "taint" {
      for_each = var.spot_pool.tainted ? ["cloud.google.com/gke-spot"] : []
      content {
        key    = taint.value
        value  = "true"
        effect = "NO_SCHEDULE"
      }
    }
  }
}

# Stadion's SDK server image is for Linux only, so these nodes can run other workloads, and no game server.
resource "google_container_node_pool" "windows" {
  count = local.has_windows ? 1 : 0

  name       = "windows"
  cluster    = google_container_cluster.primary.id
  version    = local.node_version
  node_count = local.cluster.windowsInitialNodeCount

  management {
    auto_upgrade = local.has_channel
  }

  node_config {
    service_account = local.node_account
    oauth_scopes    = local.oauth_scopes
    machine_type    = local.cluster.windowsMachineType
    image_type      = "WINDOWS_LTSC_CONTAINERD"
    tags            = [local.game_tag]
  }
}

resource "google_container_node_pool" "agones-system" {
  name       = "agones-system"
  cluster    = google_container_cluster.primary.id
  version    = local.node_version
  node_count = 1

  management {
    auto_upgrade = local.has_channel
  }

  node_config {
    service_account = local.node_account
    oauth_scopes    = local.oauth_scopes
    machine_type    = "e2-standard-4"
    labels          = { "agones.dev/agones-system" = "true" }
    taint {
      key    = "agones.dev/agones-system"
      value  = "true"
      effect = "NO_EXECUTE"
    }
    gcfs_config {
      enabled = true
    }
  }
}

resource "google_container_node_pool" "agones-metrics" {
  count = var.enable_agones_metrics_nodepool ? 1 : 0

  name       = "agones-metrics"
  cluster    = google_container_cluster.primary.id
  version    = local.node_version
  node_count = 1

  management {
    auto_upgrade = local.has_channel
  }

  node_config {
    service_account = local.node_account
    oauth_scopes    = local.oauth_scopes
    machine_type    = "e2-standard-4"
    labels          = { "agones.dev/agones-metrics" = "true" }
    taint {
      key    = "agones.dev/agones-metrics"
      value  = "true"
      effect = "NO_EXECUTE"
    }
    gcfs_config {
      enabled = true
    }
  }
}
