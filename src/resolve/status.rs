//! Whether a command is confined at all, and who decided.

use super::{Request, ServerKind};
use crate::policy::Source;
use crate::settings::{Decision, Sources, Switch};
use crate::text::show;
use crate::{Error, Result};

/// Decides from `--bypass`, the session's switch and the settings, in that order.
pub(super) fn decide(
    request: &Request, sources: &Sources, session: Option<bool>,
) -> Result<Decision> {
    let by = |on, source| Ok(Decision { on, source, file: None });
    if request.bypass {
        permit_bypass(sources, "--bypass")?;
        return by(false, Source::Flag);
    }
    if session == Some(false) && sources.switch(Switch::AllowBypass).on {
        return by(false, Source::Session);
    }
    let server = request.server.as_ref().map(|server| {
        sources.switch(match server.kind {
            ServerKind::Mcp => Switch::SandboxMcpServers,
            ServerKind::Lsp => Switch::SandboxLspServers,
        })
    });
    match server.filter(|server| server.is_forced() || !server.on) {
        Some(decision) => Ok(decision),
        None if session == Some(true) => by(true, Source::Session),
        None => Ok(sources.switch(Switch::Enabled)),
    }
}

/// Fails, naming the file, where `allowBypass` is off.
pub(super) fn permit_bypass(sources: &Sources, attempt: &str) -> Result<()> {
    match sources.switch(Switch::AllowBypass) {
        Decision { on: false, source, file: Some(file) } => Err(Error::new(format_args!(
            "{attempt} is not allowed: {} turn allowBypass off ({})",
            source.label(),
            show(&*file)
        ))),
        _ => Ok(()),
    }
}
