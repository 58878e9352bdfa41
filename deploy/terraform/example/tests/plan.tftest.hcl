mock_provider "google" {
  mock_data "google_container_engine_versions" {
    defaults = {
      latest_node_version            = "1.34.9-gke.1"
      release_channel_latest_version = { REGULAR = "1.34.5-gke.2" }
    }
  }
  mock_resource "google_container_cluster" {
    defaults = {
      endpoint = "192.0.2.1"
    }
  }
  mock_resource "google_service_account" {
    defaults = { email = "nodes@studio.iam.gserviceaccount.com" }
  }
}

mock_provider "helm" {}

variables {
  project = "studio"
}

run "with_an_image" {
  command = plan
  variables {
    image = "registry.example/stadion:1"
    ports = "9000-9500"
  }
  assert {
    condition     = module.gke.ports == "9000-9500" && module.stadion.ports == "9000-9500" && length(terraform_data.pushed) == 0
    error_message = "The ports differ, or an image is pushed."
  }
}

run "with_an_archive" {
  command = plan
  variables {
    image_archive = "main.tf"
  }
  assert {
    condition     = startswith(terraform_data.pushed[0].input, "us-west1-docker.pkg.dev/studio/stadion/stadion:")
    error_message = "The image goes elsewhere."
  }
}

run "with_neither" {
  command = plan
  variables {
    image_archive = "absent.tar"
  }
  expect_failures = [var.image_archive]
}
