locals {
  region   = join("-", slice(split("-", var.zone), 0, 2))
  registry = "${local.region}-docker.pkg.dev"
}

resource "google_artifact_registry_repository" "images" {
  count = var.image == null ? 1 : 0

  repository_id = "stadion"
  location      = local.region
  format        = "DOCKER"
  depends_on    = [google_project_service.needed]
}

resource "terraform_data" "pushed" {
  count = var.image == null ? 1 : 0

  input            = "${local.registry}/${var.project}/${google_artifact_registry_repository.images[0].repository_id}/stadion:${substr(filesha256(var.image_archive), 0, 12)}"
  triggers_replace = [filesha256(var.image_archive), google_artifact_registry_repository.images[0].id]

  # The command is fixed, and every value reaches it as a variable.
  provisioner "local-exec" {
    command     = <<-END
      own=$(mktemp -d) && trap 'rm -r "$own"' EXIT && export REGISTRY_AUTH_FILE="$own/auth.json"
      printenv TOKEN | skopeo login --username oauth2accesstoken --password-stdin "$REGISTRY" &&
        skopeo copy "docker-archive:$ARCHIVE" "docker://$IMAGE"
    END
    environment = { TOKEN = module.gke.token, REGISTRY = local.registry, ARCHIVE = var.image_archive, IMAGE = self.input }
  }
}
