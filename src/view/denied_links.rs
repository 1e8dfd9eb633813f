//! A literal deny of a file covers its other hard links.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{Fault, NodeId, Result, View};
use crate::audit::Op;
use crate::hostfs::{self, Stat, sys};
use crate::policy::{Access, Effect, Level, Policy, Refusal, Rule};

/// How long the files that the denies name are taken to stay the same.
const LIFE: Duration = Duration::from_millis(100);

/// The index of a rule, by the device and inode of the file that it denies.
type Files = HashMap<(u64, u64), usize>;

/// The files that literal denies name, as of a moment ago.
#[derive(Debug, Default)]
pub(super) struct DeniedFiles(Option<(Instant, Files)>);

impl DeniedFiles {
    pub fn forget(&mut self) {
        self.0 = None;
    }

    fn rule_for<'p>(&mut self, policy: &'p Policy, stat: &Stat) -> Option<&'p Rule> {
        self.0.take_if(|(made, _)| made.elapsed() > LIFE);
        let (_, files) = self.0.get_or_insert_with(|| {
            let files = find(policy);
            (Instant::now(), files)
        });
        files.get(&(stat.dev, stat.ino)).map(|index| &policy.rules()[*index])
    }
}

fn find(policy: &Policy) -> Files {
    let denies = policy.rules().iter().enumerate().filter(|(_, rule)| {
        matches!(rule.effect, Effect::Deny | Effect::Protect) && rule.target.is_literal()
    });
    let file = |(index, rule): (usize, &Rule)| {
        let path = rule.target.to_path();
        let stat = hostfs::open(&path, sys::NAME_ONLY).and_then(Stat::of).ok()?;
        (policy.verdict_at(&path).level <= Level::Denied).then_some(((stat.dev, stat.ino), index))
    };
    denies.filter_map(file).collect()
}

impl View {
    /// Refuses a node whose file, with these attributes, is denied under another name.
    pub(super) fn require_no_denied_link(
        &self, id: NodeId, stat: &Stat, op: Op, access: Access,
    ) -> Result<()> {
        if stat.links < 2 || stat.is_dir() {
            return Ok(());
        }
        let Some(rule) = self.denied_files.lock().rule_for(&self.policy, stat) else {
            return Ok(());
        };
        let refusal = Fault::refused(op, access, &self.explain(id)?.0, Refusal::by(Some(rule)));
        Err(refusal.because("a hard link to a denied file"))
    }
}
