//! `vfsbox doctor`.

use std::process::ExitCode;

use serde_json::json;

use super::print;
use crate::Result;
use crate::doctor::{self, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
    /// Print the AppArmor profile that this binary needs on Ubuntu, and check nothing
    #[cfg(target_os = "linux")]
    #[arg(long, conflicts_with = "json")]
    apparmor_profile: bool,
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        #[cfg(target_os = "linux")]
        if self.apparmor_profile {
            return print(&doctor::apparmor_profile()?).map(|()| ExitCode::SUCCESS);
        }
        let checks = doctor::examine();
        let ok = checks.iter().all(|check| check.status != Status::Fail);
        if self.json {
            print(&format!("{}\n", json!({ "v": 1, "ok": ok, "checks": checks })))?;
        } else {
            print(&checks.iter().map(ToString::to_string).collect::<String>())?;
        }
        Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
