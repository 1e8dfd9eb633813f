//! Moving names.

use std::ffi::OsStr;
use std::sync::Arc;

use rustix::fs::{FileType, RenameFlags, renameat, renameat_with};
use rustix::io::Errno;

use super::fault::STALE;
use super::nodes::{NodeId, Nodes};
use super::place::{End, Place};
use super::{Result, View};
use crate::audit::Op;
use crate::hostfs::Stat;
use crate::policy::{Access, Level, Refusal};

impl View {
    pub fn rename(
        &self, from: (NodeId, &OsStr), to: (NodeId, &OsStr), flags: RenameFlags,
    ) -> Result<()> {
        let exchange = flags.contains(RenameFlags::EXCHANGE);
        if !(RenameFlags::EXCHANGE | RenameFlags::NOREPLACE).contains(flags) {
            return Err(Errno::INVAL.into());
        }
        // No other operation may walk a path while a folder on it moves.
        let is_folder = |(parent, name)| {
            let nodes = self.nodes.lock();
            nodes.child(parent, name).is_some_and(|id| nodes.dir(id).is_some())
        };
        let _tree = match is_folder(from) || is_folder(to) {
            true => (Some(self.tree.write()), None),
            false => (None, Some(self.tree.read())),
        };
        let folders = (self.folder(from.0)?, self.folder(to.0)?);
        let end = |folder, name| -> Result<End> {
            let place = self.place(folder, name);
            self.require_name(&place, Op::Rename)?;
            Ok(End { dir: self.open_parent(&place)?, place })
        };
        let (from, to) = (end(&folders.0, from.1)?, end(&folders.1, to.1)?);
        let stat = self.check_move(&from, &to)?;
        if exchange {
            self.check_move(&to, &from)?;
        }
        for end in [&from, &to] {
            self.mark(end.place.folder.id, end.place.name);
        }
        let kind_matters = to.place.verdict.level != Level::Writable
            || !from.place.cursor.same_subtree(&to.place.cursor);
        match (from.place.verdict.level, to.place.verdict.level) {
            (Level::Guarded(_), _) | (_, Level::Guarded(_)) if exchange => Err(Errno::INVAL.into()),
            _ if exchange && kind_matters => Err(Errno::XDEV.into()),
            (_, Level::Guarded(kind)) if !stat.is_dir() => {
                self.install(&from, &to, kind, &stat, flags)
            }
            _ => {
                if kind_matters {
                    self.move_exactly(&from, &to, &stat, flags)?;
                } else {
                    renameat_with(&from.dir, from.place.name, &to.dir, to.place.name, flags)?;
                }
                let mut nodes = self.nodes.lock();
                let moved = nodes.unname(from.place.folder.id, from.place.name);
                let displaced = nodes.unname(to.place.folder.id, to.place.name);
                moved.inspect(|id| relocate(&mut nodes, *id, &to.place));
                displaced.filter(|_| exchange).inspect(|id| relocate(&mut nodes, *id, &from.place));
                Ok(())
            }
        }
    }

    /// Moves only a file of the kind that was `checked`. A command in another view could put a
    /// folder or a link in its place, so it goes by way of a name where it can be looked at again.
    fn move_exactly(&self, from: &End, to: &End, checked: &Stat, flags: RenameFlags) -> Result<()> {
        let transit = self.transit_name(&to.place);
        renameat(&from.dir, from.place.name, &to.dir, &transit)?;
        let arrived = Stat::at(&to.dir, &transit).and_then(|stat| {
            (stat.kind == checked.kind).then_some(()).ok_or(Errno::STALE)?;
            renameat_with(&to.dir, &transit, &to.dir, to.place.name, flags)
        });
        // It is still there after a failure, and if both names were links to one file.
        match renameat(&to.dir, &transit, &from.dir, from.place.name) {
            Ok(()) | Err(Errno::NOENT) => Ok(arrived?),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Checks that what is at `from` is what the kernel means, and may be at `to`.
    fn check_move(&self, from: &End, to: &End) -> Result<Stat> {
        let stat = Stat::at(&from.dir, from.place.name)?;
        let mut nodes = self.nodes.lock();
        let meant = nodes.child(from.place.folder.id, from.place.name);
        if meant.and_then(|id| nodes.get(id)).map(|node| node.identity)
            != Some(nodes.identity(&stat))
        {
            return Err(STALE);
        }
        drop(nodes);
        match stat.kind {
            FileType::RegularFile => {}
            FileType::Directory if from.place.cursor.same_subtree(&to.place.cursor) => {}
            FileType::Directory => {
                let pinned = |end: &End| {
                    let refusal = Refusal::by(Some(self.policy.pinned_by(&end.place.cursor)?));
                    Some(end.place.refuse(Op::Rename, Access::Write, refusal))
                };
                // With neither end pinned, tools copy the folder and each file is judged.
                return Err(pinned(from).or_else(|| pinned(to)).unwrap_or(Errno::XDEV.into()));
            }
            _ => self.require_linkable(&to.place, Op::Rename)?,
        }
        Ok(stat)
    }
}

/// Gives a node that has moved its new name, and the rights that go with it.
pub(super) fn relocate(nodes: &mut Nodes, id: NodeId, place: &Place) {
    nodes.name(id, place.table_name());
    if let Some(node) = nodes.get_mut(id) {
        // With several names it has the rights of the least, until the others get their own node.
        let others = if node.names.len() > 1 { node.level } else { Level::Writable };
        node.level = place.verdict.level.min(others);
        node.private = place.cursor.is_private();
        if let Some(dir) = &mut node.dir {
            dir.traits.cursor = Arc::new(place.cursor.clone());
        }
    }
}
