variable "project" {
  description = "A Google Cloud project with billing."
  type        = string
}

variable "zone" {
  type    = string
  default = "us-west1-c"
}

variable "ports" {
  description = "The game ports, for both the firewall and Stadion."
  type        = string
  default     = "7000-8000"
}

variable "image" {
  description = "Stadion's image, if you have pushed one. Otherwise the archive of `cargo xtask image` is pushed to a new repository."
  type        = string
  default     = null
}

variable "image_archive" {
  type    = string
  default = "../../../target/stadion-image.tar"

  validation {
    condition     = var.image != null || fileexists(var.image_archive)
    error_message = "${var.image_archive} does not exist: run `cargo xtask image`, or set image."
  }
}
