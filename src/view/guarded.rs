//! Changing files whose content is checked, so that only what was checked reaches the host.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::content::{MAX_EXAMINED, read_whole};
use super::fault::STALE;
use super::lookup::dir_file;
use super::place::End;
use super::{Fault, NodeId, Result, View};
use crate::audit::Op;
use crate::guard;
use crate::hostfs::{Stat, sys};
use crate::policy::{Access, GitFile, Level, Refusal};

impl View {
    /// For a guarded file, checks what `edit` would make of it, and keeps other edits out while the
    /// result lives. `reach` is how far into the file the edit starts.
    pub(super) fn check_edit(
        &self, id: NodeId, level: Level, file: &File, reach: u64, edit: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Option<parking_lot::MutexGuard<'_, ()>>> {
        let Level::Guarded(kind) = level else { return Ok(None) };
        if reach > MAX_EXAMINED {
            return Err(Errno::FBIG.into());
        }
        let guarding = self.guarding.lock();
        let old = read_whole(sys::reopen(file.as_fd(), OFlags::RDONLY)?)?;
        let mut new = old.clone();
        edit(&mut new);
        self.check_git_file(Op::Write, kind, &self.explain(id)?.0, &old, &new)?;
        Ok(Some(guarding))
    }

    fn check_git_file(
        &self, op: Op, kind: GitFile, path: &Path, old: &[u8], new: &[u8],
    ) -> Result<()> {
        guard::check_git_file(&self.policy, kind, path, old, new).map_err(|detail| {
            let refusal = Refusal::by(self.policy.verdict_at(path).rule);
            Fault::refused(op, Access::Write, path, refusal).because(detail)
        })
    }

    /// Moves a file onto a guarded name by putting a checked copy there: the original may still be
    /// open for writing, or have other links.
    pub(super) fn install(
        &self, from: &End, to: &End, kind: GitFile, stat: &Stat, flags: RenameFlags,
    ) -> Result<()> {
        let _guarding = self.guarding.lock();
        let source = dir_file(from.dir.as_fd(), from.place.name)?;
        let id = self.nodes.lock().child(from.place.folder.id, from.place.name).ok_or(STALE)?;
        self.require_no_denied_link(id, &Stat::of(&source)?, Op::Rename, Access::Read)?;
        let new = read_whole(source)?;
        let old = match dir_file(to.dir.as_fd(), to.place.name) {
            Err(fault) if fault.errno() == Errno::NOENT => Vec::new(),
            file => read_whole(file?)?,
        };
        self.check_git_file(Op::Rename, kind, &to.place.path(), &old, &new)?;

        let copy = self.transit_name(&to.place);
        let create = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&to.dir, &copy, create, Mode::RUSR)?);
        let mut fill_and_move = || -> Result<()> {
            file.write_all(&new)?;
            rustix::fs::fchmod(&file, Mode::from_bits_retain((stat.mode & 0o777) as _))?;
            Ok(rustix::fs::renameat_with(&to.dir, &copy, &to.dir, to.place.name, flags)?)
        };
        if let Err(fault) = fill_and_move() {
            let _ = rustix::fs::unlinkat(&to.dir, &copy, AtFlags::empty());
            return Err(fault);
        }
        rustix::fs::unlinkat(&from.dir, from.place.name, AtFlags::empty())?;

        // The kernel will take the original's node to be at the new name, until it finds that stale.
        let mut nodes = self.nodes.lock();
        nodes.unname(to.place.folder.id, to.place.name);
        let original = nodes.unname(from.place.folder.id, from.place.name);
        drop(nodes);
        original.inspect(|id| self.invalidate_attributes(*id));
        Ok(())
    }
}
