//! Log lines, on standard error. Each begins with its time.

use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::EnvFilter;

/// Our own messages at `level`, unless `RUST_LOG` says otherwise. Libraries' failures reach us as errors.
pub fn start(level: Level) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("off,stadion={level}")));
    let format = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).log_internal_errors(false);
    format.with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).init();
}
