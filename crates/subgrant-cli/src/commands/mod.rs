//! One module for each command.

mod demo;

use crate::failure::Result;
use crate::options::Shared;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the story of a poisoned sub-agent on the real engine
    Demo(demo::Args),
}

impl Command {
    pub(crate) fn run(self, _shared: &Shared) -> Result {
        match self {
            Command::Demo(args) => demo::run(args),
        }
    }
}
