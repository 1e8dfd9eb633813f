//! How an operation fails, and which refusals belong in the log.

use std::path::Path;

use rustix::io::Errno;

use super::View;
use crate::audit::{Denial, Op};
use crate::hostfs::{self, sys};
use crate::policy::{Access, Level, Reason, Refusal};

/// Why an operation failed.
#[derive(Debug)]
pub enum Fault {
    /// It would have failed without a sandbox too.
    Host(Errno),
    /// The policy refused it.
    Refused(Errno, Box<Denial>),
}

/// The node no longer has the name it was reached by. The kernel looks the name up and tries again.
pub(super) const STALE: Fault = Fault::Host(Errno::STALE);

impl Fault {
    /// What the program is told.
    pub fn errno(&self) -> Errno {
        let (Self::Host(errno) | Self::Refused(errno, _)) = self;
        *errno
    }

    pub(super) fn refused(op: Op, access: Access, path: &Path, refusal: Refusal) -> Self {
        Self::Refused(Errno::ACCESS, Box::new(Denial::new(op, access, path, refusal)))
    }

    /// A refusal that no rule asks for and no grant lifts.
    pub(super) fn forbidden(op: Op, path: &Path, detail: &str) -> Self {
        let refusal = Refusal { reason: Reason::Protected, rule: None };
        Self::refused(op, Access::Write, path, refusal).because(detail).seen_as(Errno::PERM)
    }

    pub(super) fn because(mut self, detail: impl Into<String>) -> Self {
        if let Self::Refused(_, denial) = &mut self {
            denial.detail = Some(detail.into());
        }
        self
    }

    pub(super) fn seen_as(mut self, errno: Errno) -> Self {
        let (Self::Host(seen) | Self::Refused(seen, _)) = &mut self;
        *seen = errno;
        self
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Host(errno)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Host(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

impl View {
    /// Extends a refusal met on the way to `asked`, an absolute path as a program spelt it, to the
    /// whole of that path. Returns false if the refusal is not on its way. This is for the log only.
    pub fn extend_refusal(&self, denial: &mut Denial, asked: &Path) -> bool {
        let asked: std::path::PathBuf = asked.components().collect();
        let direct = asked.starts_with(&denial.path)
            && !asked.components().any(|part| part == std::path::Component::ParentDir);
        // A lookup may be of a folder on the way; anything else was refused at the end.
        if direct && (denial.op != Op::Lookup || asked == denial.path) {
            return true;
        }
        let whole = if direct { asked.clone() } else { crate::resolve::canonical(&asked) };
        if !whole.starts_with(&denial.path) {
            return false;
        }
        if whole != crate::resolve::normalise(&asked) {
            denial.via = Some(asked.into());
        }
        if denial.op == Op::Lookup {
            // A deny or a protection further down says more than "not granted".
            let verdict = self.policy.verdict_at(&whole);
            if verdict.level == Level::Hidden && verdict.rule.is_some() {
                let deeper = Denial::new(denial.op, denial.access, "", Refusal::by(verdict.rule));
                (denial.reason, denial.rule, denial.source) =
                    (deeper.reason, deeper.rule, deeper.source);
            }
            denial.path = whole.into();
        }
        true
    }

    /// Whether the sandbox made a difference: whether the host has what could not be read, or would
    /// have allowed what could not be changed.
    pub fn is_news(&self, denial: &Denial) -> bool {
        let path = Path::new(&denial.path);
        match (denial.access, denial.reason) {
            (Access::Read, _) => {
                !matches!(denial.op, Op::Lookup | Op::Open) || path.symlink_metadata().is_ok()
            }
            // The name was only missing from the session's `/tmp`, where it is about to be made.
            (_, Reason::NotGranted)
                if self.policy.walk(path, crate::policy::Case::Exact).is_private() =>
            {
                !self.host_path(path, true).parent().is_some_and(Path::is_dir)
            }
            (_, Reason::ReadOnly) => {
                let of_folder = matches!(denial.op, Op::Remove | Op::Rename);
                let open = |path| hostfs::open(path, sys::NAME_ONLY).ok();
                let subject = path.ancestors().skip(usize::from(of_folder)).find_map(open);
                let writable = rustix::fs::Access::WRITE_OK;
                // Its owner may change the mode and times of a file that nobody may write.
                subject.is_some_and(|fd| {
                    let owns = |stat: hostfs::Stat| stat.uid == rustix::process::geteuid().as_raw();
                    sys::check_access(std::os::fd::AsFd::as_fd(&fd), writable).is_ok()
                        || denial.op == Op::Setattr && hostfs::Stat::of(&fd).is_ok_and(owns)
                })
            }
            _ => true,
        }
    }
}
