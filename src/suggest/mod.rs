//! From refusals to the narrowest rules that would lift them, or to why there are none.
//!
//! What is refused is the command's choice, so nothing here is proposed on its word alone: each
//! grant is held against the policy, the built-in protections and the managed limits.

mod goal;
mod grant;
mod intent;
mod place;
mod summary;
mod table;
mod vet;

use std::fmt::{self, Display};
use std::path::Path;

use foldhash::{HashMap, HashSet};

pub use grant::{Grant, save};
pub use summary::{Summary, not_started};
pub use table::Table;

use self::goal::Goals;
use self::intent::Intents;
use self::place::Places;
use self::vet::Vetter;
use crate::Result;
use crate::audit::{self, Denial, Log, Record, Weight};
use crate::policy::Access;
use crate::resolve::Resolved;

/// What can be done about a refusal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Advice {
    /// These grants together lift it. The first covers the refused path.
    Propose(Vec<Grant>),
    /// This grant lifts it, but only the user may come up with that: it is never applied for them.
    ByHand(Grant, Caution),
    /// No grant is worth proposing, for this reason.
    Decline(String),
    /// Someone meant it: the rule in the refusal is all there is to say.
    Respect,
    /// The policy has changed, and allows it.
    Allowed,
}

/// Why a grant is left to the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caution {
    /// It gives away credentials.
    Credentials,
    /// It lets a command have something run outside the sandbox.
    Escape,
}

impl Display for Caution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Credentials => "it holds credentials",
            Self::Escape => "it can run code on the host",
        })
    }
}

/// A refusal and what can be done about it.
#[derive(Clone, Debug)]
pub struct Hint {
    /// The refusal.
    pub record: Record,
    /// How much it is likely to matter.
    pub weight: Weight,
    /// What can be done.
    pub advice: Advice,
}

/// A hint for each of `records` under the policy of `resolved`, the weightiest first.
pub fn hints(resolved: &Resolved, records: &[Record]) -> Vec<Hint> {
    // Most runs have none, and should not pay for what follows.
    if records.is_empty() {
        return Vec::new();
    }
    let places = Places::new(resolved);
    let goals = Goals::new(resolved, &places, records);
    let intents = Intents::new(resolved, records);
    let vetter = Vetter::new(resolved, &places);
    let hint = |(weight, record): (Weight, &Record)| {
        let goal = intents.behind(&record.denial).or_else(|| {
            std::iter::successors(goals.beyond(&record.denial), |step| goals.beyond(step)).last()
        });
        Hint {
            advice: vetter.advise(goal.as_ref().unwrap_or(&record.denial)),
            record: record.clone(),
            weight,
        }
    };
    let mut hints: Vec<_> =
        audit::by_weight(records, &resolved.cwd).into_iter().map(hint).collect();
    // Probes neither widen a grant nor get one from a neighbour.
    let notable = notable(&hints).len();
    merge_siblings(&mut hints[..notable], &places, &vetter);
    absorb(&mut hints[..notable]);
    hints
}

/// What can be done about `denial`, taken by itself.
pub fn advise(resolved: &Resolved, denial: &Denial) -> Advice {
    Vetter::new(resolved, &Places::new(resolved)).advise(denial)
}

/// The hints that are not about probes, or those that are if there are no others.
pub fn notable(hints: &[Hint]) -> &[Hint] {
    let above = |weight| &hints[..hints.partition_point(|hint| hint.weight < weight)];
    match above(Weight::Probe) {
        [] => above(Weight::Background),
        notable => notable,
    }
}

/// Every grant that `hints` propose, once.
pub fn grants(hints: &[Hint]) -> Vec<Grant> {
    let mut seen = HashSet::default();
    proposed(hints).filter(|grant| seen.insert(*grant)).cloned().collect()
}

/// Up to `limit` hints for what was lately refused in the workspace of `resolved` and still would
/// be, the latest run's first.
pub fn recent(resolved: &Resolved, limit: usize) -> Result<Vec<Hint>> {
    let runs = Log::open(&resolved.dirs)?.runs()?;
    let here = runs.iter().rev().filter(|run| run.start.workspace == resolved.workspace);
    let mut seen = HashSet::default();
    let records = (here.flat_map(|run| &run.refusals))
        .filter(|record| record.denial.weight(&resolved.cwd) < Weight::Probe)
        .filter(|record| seen.insert((record.denial.access, &record.denial.path)));
    let mut hints = hints(resolved, &records.take(limit * 4).cloned().collect::<Vec<_>>());
    hints.retain(|hint| hint.advice != Advice::Allowed);
    hints.sort_by_key(|hint| std::cmp::Reverse(hint.record.time));
    hints.truncate(limit);
    Ok(hints)
}

fn proposed(hints: &[Hint]) -> impl Iterator<Item = &Grant> {
    hints.iter().flat_map(|hint| match &hint.advice {
        Advice::Propose(grants) => &grants[..],
        _ => &[],
    })
}

fn replace(hints: &mut [Hint], replacements: &HashMap<Grant, Grant>) {
    for hint in hints {
        let Advice::Propose(grants) = &mut hint.advice else { continue };
        for grant in &mut *grants {
            replacements.get(grant).into_iter().for_each(|other| grant.clone_from(other));
        }
        grants.dedup();
    }
}

/// Turns enough grants of one level in one folder into a grant of that folder.
fn merge_siblings(hints: &mut [Hint], places: &Places, vetter: &Vetter) {
    let mut families = HashMap::<_, HashSet<&Grant>>::default();
    for hint in &*hints {
        // Grants that come as a set are exactly what an installer needs already.
        if let Advice::Propose(grants) = &hint.advice
            && let [grant @ (Grant::Read(_) | Grant::Write { .. })] = &grants[..]
            && let Some((path, access)) = grant.opens()
            && let Some(folder) = places.merged(path)
        {
            families.entry((folder, access)).or_default().insert(grant);
        }
    }
    // A folder's grant must not bring in what was held back on its own.
    let held_back: HashSet<&Path> = (hints.iter())
        .filter(|hint| matches!(hint.advice, Advice::ByHand(..)))
        .flat_map(|hint| Path::new(&hint.record.denial.path).ancestors())
        .collect();
    let mut replacements = HashMap::default();
    for (((folder, enough), access), family) in families {
        let merged =
            if access == Access::Read { Grant::Read(folder.into()) } else { Grant::folder(folder) };
        if family.len() >= enough
            && !held_back.contains(folder)
            && vetter.objection(&merged).is_none()
        {
            replacements.extend(family.into_iter().map(|grant| (grant.clone(), merged.clone())));
        }
    }
    replace(hints, &replacements);
}

/// Drops each grant that a wider one covers. Left in, a read-only one would take writing away.
fn absorb(hints: &mut [Hint]) {
    let by_place: HashMap<_, _> =
        proposed(hints).filter_map(|grant| Some((grant.opens()?, grant))).collect();
    let widest = |grant: &Grant| {
        let (path, levels) = match grant {
            Grant::Read(path) => (path, &[Access::Read, Access::Write][..]),
            Grant::Write { path, .. } => (path, &[Access::Write][..]),
            _ => return None,
        };
        let covering =
            |level| path.ancestors().filter_map(|above| by_place.get(&(above, level))).last();
        let widest = levels.iter().rev().find_map(|level| covering(*level))?;
        Some((grant.clone(), (*widest).clone()))
    };
    let replacements = proposed(hints).filter_map(widest).collect();
    replace(hints, &replacements);
}
