//! Takes turns between the contenders of a workload, and checks that each did the work.

use std::path::Path;
use std::thread;
use std::time::Instant;

use crate::Result;
use crate::contender::{Contender, Entrant};
use crate::host::{self, Host};
use crate::report::{Outcome, Row, Target};
use crate::workloads::{Step, Workload};

/// One contender's part in a comparison.
struct Lane<'a> {
    name: &'a str,
    entrant: Result<Entrant<'a>>,
    millis: Vec<f64>,
}

impl Lane<'_> {
    /// Quick work gets many samples, and very slow work only one.
    fn wants_more(&self, rounds: Option<u32>) -> bool {
        let (taken, spent) = (self.millis.len(), self.millis.iter().sum::<f64>());
        self.entrant.is_ok()
            && match rounds {
                Some(rounds) => taken < rounds as usize,
                None if taken < 3 => spent < 25_000.0,
                None => taken < 300 && spent < 1_500.0,
            }
    }
}

/// Times `workload` for each of `contenders` that it names.
pub fn compare(
    host: &Host, workload: &Workload, contenders: &[Contender], rounds: Option<u32>,
) -> Result<Row> {
    let started = Instant::now();
    let project = workload.fixture.build(host)?;
    let (present, absent): (Vec<_>, Vec<_>) =
        contenders.iter().filter(|it| it.takes_part(workload)).partition(|it| it.is_installed());
    let lane = |contender| Entrant::new(contender, host, workload, &project);
    let mut lanes: Vec<_> = present
        .into_iter()
        .map(|it| Lane { name: &it.name, entrant: lane(it), millis: Vec::new() })
        .collect();

    let mut expected = None;
    let mut order: Vec<_> = (0..lanes.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut warming = !workload.cold;
    while lanes.iter().any(|lane| lane.wants_more(rounds)) {
        for &i in &order {
            let lane = &mut lanes[i];
            let (true, Ok(entrant)) = (lane.wants_more(rounds), &lane.entrant) else { continue };
            match sample(host, workload, &project, entrant, &mut expected) {
                // A cold cache is not what makes anything here take ten seconds.
                Ok(millis) if warming && millis < 10_000.0 => {}
                Ok(millis) => lane.millis.push(millis),
                Err(error) => lane.entrant = Err(error),
            }
        }
        warming = false;
        // Whoever follows the same neighbour each time inherits its dirty pages each time.
        random.shuffle(&mut order);
    }

    let measured = lanes.into_iter().map(|lane| match lane.entrant {
        Ok(_) => (lane.name.into(), Outcome::timed(lane.millis)),
        Err(error) => (lane.name.into(), Outcome::Failed { error: error.to_string() }),
    });
    let absent = absent.iter().map(|it| (it.name.clone(), Outcome::Absent));
    let targets = workload.targets.iter().map(|&(at_most, of)| Target::new(at_most, of));
    let row = Row::new(&workload.name, measured.chain(absent), targets.collect());
    eprintln!("{:<16} took {:.0?}", workload.name, started.elapsed());
    Ok(row)
}

/// Does the work once, and gives its time in milliseconds.
fn sample(
    host: &Host, workload: &Workload, project: &Path, entrant: &Entrant,
    expected: &mut Option<Vec<String>>,
) -> Result<f64> {
    let writes = |step: &Step| matches!(step, Step::Run(_, line) if line.contains("$OUT"));
    let has_out = !workload.check.is_empty() || workload.steps.iter().any(writes);
    if has_out {
        entrant.run(&format!("rm -rf $OUT && mkdir $OUT || exit; {}", workload.prepare))?;
    }
    if workload.cold {
        entrant.cool()?;
    }
    let (mut millis, mut printed) = (0.0, Vec::new());
    for step in &workload.steps {
        match step {
            Step::Outside(script) => drop(host.sh(project, script)?),
            Step::Ask { server, request, times } => {
                let (mut client, started) = (entrant.client(server)?, Instant::now());
                (0..*times).try_for_each(|_| client.ask(request))?;
                millis += started.elapsed().as_secs_f64() * 1e3;
            }
            Step::Spawn(program) => {
                let (sandbox, started) = (entrant.sandbox()?, Instant::now());
                let output = sandbox.command(program).output()?;
                millis += started.elapsed().as_secs_f64() * 1e3;
                output.success().then_some(()).ok_or_else(|| format!("{output:?}"))?;
            }
            Step::Run(dir, line) => {
                let commands = (0..workload.copies).map(|_| entrant.command(dir, line));
                let mut commands = commands.collect::<Result<Vec<_>>>()?;
                let (first, others) = commands.split_first_mut().ok_or("no copies")?;
                let started = Instant::now();
                let outputs = thread::scope(|scope| {
                    let others: Vec<_> =
                        others.iter_mut().map(|it| scope.spawn(|| it.output())).collect();
                    let mut outputs = vec![first.output()];
                    outputs.extend(others.into_iter().flat_map(|thread| thread.join()));
                    outputs
                });
                millis += started.elapsed().as_secs_f64() * 1e3;
                for output in outputs {
                    printed.extend(host::stdout(line, output?)?.lines().map(String::from));
                }
            }
        }
    }
    if !workload.check.is_empty() {
        host.sh(project, &workload.check.replace("$OUT", &entrant.out()))?;
    }
    if has_out {
        // Left in place, it would be written back to the disk during the next contender's turn.
        entrant.run("rm -r $OUT")?;
    }
    printed.sort_unstable();
    let expected = expected.get_or_insert_with(|| printed.clone());
    if printed != *expected {
        let odd =
            |a: &[String], b: &[String]| a.iter().find(|it| b.binary_search(it).is_err()).cloned();
        let (extra, missing) = (odd(&printed, expected), odd(expected, &printed));
        return Err(format!("its output differs: {extra:?} for {missing:?}").into());
    }
    Ok(millis)
}
