locals {
  protocols = compact([var.udpFirewall ? "udp" : "", var.tcpFirewall ? "tcp" : ""])
}

resource "google_compute_firewall" "default" {
  count = length(local.protocols) > 0 ? 1 : 0

  project       = local.cluster.project
  network       = local.cluster.network
  name          = coalesce(var.firewallName, "game-server-firewall-${local.cluster.name}")
  source_ranges = [for range in split(",", var.sourceRanges) : trimspace(range)]
  target_tags   = [local.game_tag]

  dynamic "allow" {
    for_each = local.protocols
    content {
      protocol = allow.value
      ports    = [var.ports]
    }
  }
}
