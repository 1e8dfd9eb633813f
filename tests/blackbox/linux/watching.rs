//! A watcher inside hears of changes made outside, as dev servers need.

use std::time::Duration;

use super::support::SECRET;
use crate::harness::{Run, Running, Scratch, eventually};

/// Prints `EVENT NAME` for each change in the folders that are watched.
fn watcher(s: &Scratch, flags: &[&str], folders: &str) -> Running {
    let script = format!(
        "
import struct
names = {{2: 'modify', 8: 'close', 64: 'from', 128: 'to', 256: 'create', 512: 'delete'}}
fd = libc.inotify_init()
for path in '{folders}'.split(): checked(libc.inotify_add_watch(fd, path.encode(), sum(names)))
print('ready')
while data := os.read(fd, 65536):
    while data:
        _, mask, _, size = struct.unpack_from('iIII', data)
        print(names.get(mask & 0xfff), data[16:16 + size].rstrip(b'\\0').decode())
        data = data[16 + size:]"
    );
    let watcher = s.python(flags, &script).start().within(Duration::from_secs(20));
    assert_eq!(watcher.line(), "ready");
    // A new watch may take as long to be noticed as any other change.
    std::thread::sleep(Duration::from_millis(300));
    watcher
}

/// The events before `last`.
fn until(watcher: &Running, last: &str) -> Vec<String> {
    std::iter::repeat_with(|| watcher.line()).take_while(|event| event != last).collect()
}

#[test]
fn each_outside_change_raises_its_event() {
    let s = Scratch::new();
    s.write("src/old", "");
    let watcher = watcher(&s, &[], "src");
    for (change, events) in [
        ("touch src/new", &["create new"][..]),
        ("echo edit >> src/old", &["modify old", "close old"]),
        ("mv src/new src/moved", &["from new", "to moved"]),
        ("rm src/moved", &["delete moved"]),
        ("mkdir src/sub", &["create sub"]),
        ("rmdir src/sub", &["delete sub"]),
        ("echo saved > src/.tmp; mv src/.tmp src/old", &["to old"]),
    ] {
        s.outside(change).ok();
        events.iter().for_each(|event| drop(until(&watcher, event)));
    }
    s.outside("ls -A src; cat src/old").prints("old\nsaved\n");
}

#[test]
fn a_watch_on_one_file_hears_of_its_edits() {
    let s = Scratch::new();
    s.write("src/file", "");
    let watcher = watcher(&s, &[], "src/file");
    s.outside("echo edit >> src/file").ok();
    until(&watcher, "modify ");
}

/// TypeScript 7 watches in this way.
#[test]
fn fanotify_hears_of_outside_changes_too() {
    let s = Scratch::new();
    s.write("src/file", "");
    let script = "
import ctypes
REPORT_DFID_NAME, ADD, MODIFY, ON_CHILD = 0xc00, 1, 2, 0x8000000
fd = libc.fanotify_init(REPORT_DFID_NAME, os.O_RDONLY)
checked(libc.fanotify_mark(fd, ADD, ctypes.c_uint64(MODIFY | ON_CHILD), -100, b'src'))
print('ready')
print(b'file' in os.read(fd, 4096))";
    let watcher = s.python(&[], script).start().within(Duration::from_secs(20));
    assert_eq!(watcher.line(), "ready");
    s.outside("echo edit >> src/file").ok();
    assert_eq!(watcher.line(), "True");
}

#[test]
fn a_change_made_inside_is_heard_once() {
    let s = Scratch::new();
    let watcher = watcher(&s, &[], ".");
    s.inside(&[], "mkdir one; rmdir one").ok();
    s.mkdir("end");
    assert_eq!(until(&watcher, "create end"), ["create one", "delete one"]);
}

#[test]
fn events_name_nothing_that_is_hidden() {
    let s = Scratch::new();
    let watcher = watcher(&s, &[], ". ..");
    s.write("~/diary", SECRET);
    s.outside("mv ~/diary ~/journal; rm ~/journal; mkdir end").ok();
    assert_eq!(until(&watcher, "create end"), [""; 0]);
}

#[test]
fn node_restarts_when_its_source_is_saved_outside() {
    let s = Scratch::new().with_toolchains();
    let source = |text| format!("require('fs').writeFileSync('/tmp/out', '{text}'); console.log()");
    s.write("app.js", source("first"));
    let _node = s.sandboxed(&[], &["node", "--watch", "app.js"]).start();
    let shows = |text| (s.inside(&[], "cat /tmp/out").stdout == text).then_some(());
    eventually("node has started", || shows("first"));
    eventually("node has restarted", || {
        s.write("app.js", source("second"));
        std::thread::sleep(Duration::from_millis(700));
        shows("second")
    });
}
