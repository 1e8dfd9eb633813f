//! Locks are the host's, so databases keep every row.

use std::process::Command;

use crate::harness::{Run, Running, Scratch};

/// Evaluates a line at a time on an open file, and answers with the name of the error.
const LOCKER: &str = "
from fcntl import *
fd = os.open('file', os.O_RDWR | os.O_CREAT)
for line in sys.stdin: print(errno_of(eval, line, globals()))";

fn ask(locker: &mut Running, line: &str) -> String {
    locker.send(format!("{line}\n"));
    locker.line()
}

/// Pairs of lockers: across the sandbox's wall both ways, in one view, and in two.
fn pairs(s: &Scratch) -> [[Command; 2]; 4] {
    let (inside, outside) = (|| s.python(&[], LOCKER), || s.host_python(LOCKER));
    let other = s.python(&["--deny", "x"], LOCKER);
    [[inside(), outside()], [outside(), inside()], [inside(), inside()], [inside(), other]]
}

#[test]
fn a_lock_on_one_side_conflicts_on_the_other() {
    let s = Scratch::new();
    for pair in pairs(&s) {
        let [mut holder, mut rival] = pair.map(|mut command| command.start());
        for lock in ["flock", "lockf"] {
            assert_eq!(ask(&mut holder, &format!("{lock}(fd, LOCK_SH)")), "ok");
            assert_eq!(ask(&mut rival, &format!("{lock}(fd, LOCK_SH | LOCK_NB)")), "ok");
            assert_eq!(ask(&mut rival, &format!("{lock}(fd, LOCK_EX | LOCK_NB)")), "EAGAIN");
            rival.send(format!("{lock}(fd, LOCK_EX)\n"));
            assert_eq!(ask(&mut holder, &format!("{lock}(fd, LOCK_UN)")), "ok");
            assert_eq!(rival.line(), "ok");
            assert_eq!(ask(&mut holder, &format!("{lock}(fd, LOCK_SH | LOCK_NB)")), "EAGAIN");
            assert_eq!(ask(&mut rival, &format!("{lock}(fd, LOCK_UN)")), "ok");
        }
        assert_eq!(ask(&mut holder, "lockf(fd, LOCK_EX, 10, 0)"), "ok");
        assert_eq!(ask(&mut rival, "lockf(fd, LOCK_EX | LOCK_NB, 10, 10)"), "ok");
        assert_eq!(ask(&mut rival, "lockf(fd, LOCK_EX | LOCK_NB, 10, 9)"), "EAGAIN");
        assert_eq!(ask(&mut rival, "os.lockf(fd, os.F_TEST, 5)"), "EACCES");
        // Closing any descriptor of a file drops its process's record locks.
        assert_eq!(ask(&mut holder, "open('file').close()"), "ok");
        assert_eq!(ask(&mut rival, "lockf(fd, LOCK_EX | LOCK_NB)"), "ok");
        holder.finish().ok();
        rival.finish().ok();
    }
}

#[test]
fn fifty_waiters_hold_up_no_other_work_and_one_can_be_interrupted() {
    let s = Scratch::new();
    for lock in ["flock", "lockf"] {
        let mut holder = s.host_python(LOCKER).start();
        assert_eq!(ask(&mut holder, &format!("{lock}(fd, LOCK_EX)")), "ok");
        let script = format!(
            "
signal.signal(signal.SIGUSR1, lambda *_: os._exit(7))
waiters = []
for _ in range(50):
    waiters.append(os.fork())
    if not waiters[-1]:
        file = open('file', 'a'); fcntl.{lock}(file, fcntl.LOCK_EX); file.write('x'); file.flush(); os._exit(0)
time.sleep(1)
open('other', 'w').write('goes on'); print(open('other').read())
for waiter, how in [(waiters.pop(), signal.SIGUSR1), (waiters.pop(), signal.SIGKILL)]:
    os.kill(waiter, how); print(os.waitstatus_to_exitcode(os.waitpid(waiter, 0)[1]))
for waiter in waiters: os.waitpid(waiter, 0)"
        );
        let queue = s.python(&[], &script).start();
        assert_eq!([queue.line(), queue.line(), queue.line()], ["goes on", "7", "-9"]);
        assert_eq!(s.read("file"), "");
        holder.finish().ok();
        queue.finish().ok();
        assert_eq!(s.read("file").len(), 48);
        s.write("file", "");
    }
}

#[test]
fn taking_a_lock_gives_the_current_content() {
    let s = Scratch::new();
    s.write("file", "");
    let count = "
fd = os.open('file', os.O_RDWR); print(); input()
for _ in range(500):
    fcntl.flock(fd, fcntl.LOCK_EX)
    os.pwrite(fd, b'x', len(os.pread(fd, 9999, 0)))
    fcntl.flock(fd, fcntl.LOCK_UN); time.sleep(0.0001)";
    together([s.python(&[], count), s.host_python(count)]);
    assert_eq!(s.read("file").len(), 1000);
}

/// Lets scripts that print a line and wait for one go at the same moment. Gives their outputs.
fn together(commands: [Command; 2]) -> [String; 2] {
    let mut sides = commands.map(|mut command| command.start());
    sides.iter().for_each(|side| drop(side.line()));
    sides.iter_mut().for_each(|side| side.send("\n"));
    sides.map(|side| side.finish().ok().stdout)
}

/// `insert` prints a line for each commit. Only the errors of a lost race are tolerated.
const DATABASE: &str = "
db = sqlite3.connect('db', timeout=float(os.environ['WAIT']), isolation_level=None)
def insert():
    try: db.execute('insert into t values (randomblob(500))'); print('committed')
    except sqlite3.OperationalError as error:
        if 'lock' not in str(error): raise
        print('locked'); return False
    return True
";

fn database(mode: &str, wait: &str) -> Scratch {
    let s = Scratch::new().env("WAIT", wait);
    s.outside(&format!("sqlite3 db 'pragma journal_mode = {mode}; create table t (x)'")).ok();
    s
}

/// Counts the rows, since the integrity check misses lost ones.
#[track_caller]
fn assert_rows(s: &Scratch, rows: usize) {
    let count = "sqlite3 db 'select count(*) from t; pragma integrity_check'";
    s.outside(count).prints(&format!("{rows}\nok\n"));
    s.inside(&[], count).prints(&format!("{rows}\nok\n"));
}

/// Gives the number of rows committed.
fn two_writers(mode: &str, second: impl Fn(&Scratch, &str) -> Command) -> usize {
    let s = database(mode, "60");
    let script = format!(
        "{DATABASE}print(); input()\nall(insert() and not time.sleep(0.002) for _ in range(40))"
    );
    let outputs = together([s.python(&[], &script), second(&s, &script)]);
    let committed = outputs.concat().matches("committed").count();
    assert_rows(&s, committed);
    committed
}

#[test]
fn two_sqlite_writers_inside_commit_every_row() {
    for mode in ["wal", "delete"] {
        assert_eq!(two_writers(mode, |s, script| s.python(&[], script)), 80, "{mode}");
    }
}

#[test]
fn sqlite_writers_on_both_sides_lose_no_row() {
    assert_eq!(two_writers("delete", |s, script| s.host_python(script)), 80);
    assert!(two_writers("wal", |s, script| s.host_python(script)) >= 40);
}

#[test]
fn sqlite_writers_in_two_sandboxes_lose_no_row() {
    assert_eq!(two_writers("delete", |s, script| s.python(&["--deny", "x"], script)), 80);
    assert!(two_writers("wal", |s, script| s.python(&["--deny", "x"], script)) >= 40);
}

#[test]
fn a_database_left_idle_on_one_side_loses_no_row_of_the_other() {
    let script = format!("{DATABASE}for _ in sys.stdin: insert()");
    std::thread::scope(|scope| {
        for (mode, first) in [("delete", 0), ("delete", 1), ("wal", 0), ("wal", 1)] {
            let script = &script;
            // SQLite takes ten seconds to give up on a WAL index that it cannot lock.
            scope.spawn(move || {
                let s = database(mode, "0.1");
                let mut sides = [s.python(&[], script).start(), s.host_python(script).start()];
                let answers = [0, 1, 0].map(|turn| ask(&mut sides[(first + turn) % 2], ""));
                sides.into_iter().for_each(|side| drop(side.finish().ok()));
                let committed = answers.iter().filter(|answer| *answer == "committed").count();
                assert!(committed >= if mode == "wal" { 2 } else { 3 }, "{mode}: {answers:?}");
                assert_rows(&s, committed);
            });
        }
    });
}
