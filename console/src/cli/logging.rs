//! The log, on standard error.

use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub(super) struct Logging {
    /// How much to log: off, error, warn, info or debug
    #[arg(long, env = "TIDEGATE_LOG", default_value = "info", global = true, value_name = "LEVEL")]
    log: LevelFilter,
    /// How to write each line of the log
    #[arg(
        long,
        env = "TIDEGATE_LOG_FORMAT",
        default_value = "text",
        global = true,
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Logging {
    /// Libraries never log below `warn`: their detail would include frames, and so canaries.
    pub fn start(self) {
        let level = self.log;
        // The demo's agents would bury its instructions under their refusals.
        let filter = (Targets::new().with_target("tidegate", level))
            .with_target("tidegate_agent", level.min(LevelFilter::ERROR))
            // These serve the console too.
            .with_target("tidegate_agent::server", level)
            .with_target("tidegate_agent::signals", level)
            .with_default(level.min(LevelFilter::WARN));
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.with_ansi(colour).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}
