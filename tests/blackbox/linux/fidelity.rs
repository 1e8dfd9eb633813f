//! The view behaves like the disk under it.

use crate::harness::{Run, Scratch};

/// Runs `script` in an empty folder on each side, and compares what it printed and what it left.
#[track_caller]
fn as_on_the_host(setup: &str, script: &str) {
    let s = Scratch::new();
    s.outside(&format!("for side in in out; do (mkdir $side; cd $side; {setup}); done")).ok();
    let expected = s.host_python(script).current_dir(s.path("out")).run().ok().stdout;
    assert_ne!(expected, "");
    s.python(&[], script).current_dir(s.path("in")).run().prints(&expected);
    let left =
        "find . -printf '%p %M %n %l\n' -type f -printf '%p %s %b\n' | sort; getfacl -Rs . | sort";
    s.outside(&format!("cd in; {left}")).prints(&s.outside(&format!("cd out; {left}")).ok().stdout);
}

#[test]
fn a_nameless_file_can_be_linked_in() {
    as_on_the_host(
        ":",
        "
fd = os.open('.', os.O_TMPFILE | os.O_RDWR, 0o640); os.write(fd, b'text')
print(os.listdir(), os.fstat(fd).st_nlink)
checked(libc.linkat(-100, b'/proc/self/fd/%d' % fd, -100, b'named', 0x400))
os.write(fd, b' and more')
print(os.listdir(), open('named').read(), os.fstat(fd).st_nlink, os.fstat(fd).st_ino == os.stat('named').st_ino)",
    );
}

#[test]
fn an_open_file_outlives_its_mode_and_its_name() {
    as_on_the_host(
        "echo other > other",
        "
fd = os.open('file', os.O_CREAT | os.O_RDWR, 0o444); os.write(fd, b'some text')
print(errno_of(os.ftruncate, fd, 4), os.fstat(fd).st_size)
os.unlink('file'); os.fchmod(fd, 0o600); os.pwrite(fd, b'!', 4); os.utime(fd, (1, 2)); os.fsync(fd)
info = os.fstat(fd)
print(os.listdir(), info.st_nlink, info.st_size, info.st_mode, info.st_mtime, os.pread(fd, 9, 0))
print({open(f'/proc/self/fd/{fd}').read() for _ in range(500) if not os.utime('other')})
old = open('other'); open('new', 'w').write('new'); os.rename('new', 'other')
print(old.read(), os.fstat(old.fileno()).st_nlink, open('other').read())
os.mkdir('gone'); folder = os.open('gone', os.O_RDONLY); os.rmdir('gone')
print(os.listdir(folder), os.fstat(folder).st_nlink, errno_of(os.mkdir, 'x', dir_fd=folder))",
    );
}

#[test]
fn renames_take_their_flags() {
    as_on_the_host(
        "echo a > a; echo b > b; mkdir -p d/sub e",
        "
def rename(old, new, flags): return errno_of(lambda: checked(libc.renameat2(-100, old, -100, new, flags)))
print(rename(b'a', b'b', 1), rename(b'a', b'b', 2), open('a').read(), open('b').read())
print(rename(b'a', b'c', 2), rename(b'a', b'c', 1), rename(b'c', b'd', 2), os.listdir('c'), open('d').read())
print(rename(b'e', b'c', 0), rename(b'c', b'c/sub/x', 0), rename(b'b', b'e', 0), rename(b'c', b'e', 0))
open('e/sub/file', 'w')",
    );
}

#[test]
fn hard_links_share_everything() {
    as_on_the_host(
        "echo one > a; mkdir d",
        "
os.link('a', 'd/b'); reader = open('a'); print(reader.read())
open('d/b', 'a').write('two'); os.chmod('d/b', 0o600)
print(reader.read(), os.path.samefile('a', 'd/b'), os.stat('a').st_nlink, os.stat('a').st_mode)
os.unlink('a'); print(os.stat('d/b').st_nlink, open('d/b').read())
os.symlink('nowhere', 's'); os.link('s', 't', follow_symlinks=False); print(os.readlink('t'))",
    );
}

#[test]
fn user_attributes_work() {
    as_on_the_host(
        "touch file; setfattr -n user.old -v 1 file",
        "
os.setxattr('file', 'user.new', b'\\0' * 999); os.setxattr('.', 'user.empty', b'')
print(sorted(os.listxattr('file')), len(os.getxattr('file', 'user.new')), os.getxattr('.', 'user.empty'))
print(errno_of(os.setxattr, 'file', 'user.old', b'', os.XATTR_CREATE), errno_of(os.setxattr, 'file', 'user.no', b'', os.XATTR_REPLACE))
os.removexattr('file', 'user.old'); print(errno_of(os.getxattr, 'file', 'user.old'))",
    );
}

#[test]
fn new_files_follow_the_umask_or_the_default_acl() {
    as_on_the_host(
        "mkdir plain acl; setfacl -dm u::rwx,g::rwx,o::r,u:1:rw acl",
        "
for mask in 0, 0o022, 0o077:
    os.umask(mask)
    for name in f'plain/{mask}', f'acl/{mask}':
        open(name + 'f', 'w'); os.mkdir(name + 'd'); os.mkfifo(name + 'p')
        print([oct(os.stat(name + kind).st_mode) for kind in 'fdp'])",
    );
}

#[test]
fn sparse_files_keep_their_holes() {
    as_on_the_host(
        ":",
        "
fd = os.open('sparse', os.O_CREAT | os.O_RDWR); os.pwrite(fd, b'x' * 16384, 1 << 33)
print(os.lseek(fd, 0, os.SEEK_DATA), os.lseek(fd, 1 << 33, os.SEEK_HOLE), os.fstat(fd).st_blocks)
checked(libc.fallocate(fd, 3, ctypes.c_long(1 << 33), ctypes.c_long(8192)))
print(os.lseek(fd, 0, os.SEEK_DATA), os.pread(fd, 2, (1 << 33) + 8191))
copy = os.open('copy', os.O_CREAT | os.O_RDWR); os.posix_fallocate(copy, 0, 65536); os.pread(copy, 9, 0)
print(os.copy_file_range(fd, copy, 4096, (1 << 33) + 8192, 1), os.pread(copy, 3, 0), os.fstat(copy).st_size)",
    );
}

#[test]
fn shared_mappings_agree_with_reads_and_writes() {
    as_on_the_host(
        "truncate -s 8192 file",
        "
fd = os.open('file', os.O_RDWR); mapped = mmap.mmap(fd, 0)
if not os.fork():
    mmap.mmap(os.open('file', os.O_RDWR), 0)[:5] = b'child'; os._exit(0)
os.wait(); os.pwrite(fd, b'write', 5); mapped[10:13] = b'map'
print(mapped[:13], open('file', 'rb').read(13), mapped.flush())
log = os.open('file', os.O_RDWR | os.O_APPEND); other = mmap.mmap(log, 0); other[:1] = b'C'; other.flush()
print(os.stat('file').st_size)",
    );
}

#[test]
fn fifos_and_sockets_made_inside_work_inside() {
    as_on_the_host(
        ":",
        "
os.mkfifo('fifo'); server = socket.socket(socket.AF_UNIX); server.bind('socket'); server.listen()
time.sleep(0.2)
if not os.fork():
    open('fifo', 'w').write('by fifo')
    client = socket.socket(socket.AF_UNIX); client.connect('socket'); client.send(b'by socket'); os._exit(0)
print(open('fifo').read(), server.accept()[0].recv(99))",
    );
}

#[test]
fn modes_are_judged_as_on_the_host() {
    let setup = "printf '#!/bin/sh\n' | tee plain > script; chmod +x script; cp /bin/true binary; chmod -x binary";
    let script = "
import subprocess
print([errno_of(subprocess.run, './' + name) for name in ['plain', 'script', 'binary']])
print([os.access(name, os.X_OK) for name in ['plain', 'script']])
os.chmod('plain', 0o444); os.mkdir('closed', 0o500)
print(errno_of(open, 'plain', 'w'), errno_of(open, 'closed/x', 'w'), os.access('plain', os.W_OK))";
    as_on_the_host(setup, script);
}

#[test]
fn odd_names_and_long_paths_work() {
    as_on_the_host(
        ":",
        "
for name in [b'\\xff\\xfe', b'a\\nb', b' ', b'-', b'*', b'x' * 255, 'é'.encode(), 'e\\u0301'.encode()]: open(name, 'w')
print(sorted(os.listdir(b'.')), errno_of(open, 'x' * 256, 'w'))
for _ in range(40): os.mkdir('d' * 200); os.chdir('d' * 200)
open('deep', 'w').write('text'); print(open('deep').read())
os.unlink('deep')
for _ in range(40): os.chdir('..'); os.rmdir('d' * 200)",
    );
}

#[test]
fn a_listing_is_complete_while_its_entries_are_removed() {
    as_on_the_host(
        "seq 3000 | xargs touch",
        "
print(len([os.unlink(entry) for entry in os.scandir()]), os.listdir())",
    );
}

#[test]
fn a_listing_is_complete_on_stores_whose_positions_shift() {
    let s = Scratch::new();
    let mut host = s.host_with_own_mounts();
    host.run("mkdir layers ram merged; mount -t tmpfs fs layers; mount -t ramfs fs ram").ok();
    let layers = "lowerdir=layers/low,upperdir=layers/up,workdir=layers/work,userxattr";
    host.run(&format!("mkdir layers/{{low,up,work}}; mount -t overlay -o {layers} fs merged")).ok();
    let empty = "import os; print(len([os.unlink(entry) for entry in os.scandir()]), os.listdir())";
    for store in ["ram", "merged"] {
        host.run(&format!("touch {store}/{{1..3000}}")).ok();
        host.run(&format!("vfsbox run -C {store} python3 -c '{empty}'")).prints("3000 []\n");
    }
}

#[test]
fn a_file_opened_for_synchronous_writes_is_so_on_the_host() {
    let s = Scratch::new();
    s.write("old", "");
    let script = "
for name in 'old', 'new': os.open(name, os.O_WRONLY | os.O_CREAT | os.O_DSYNC)
print('open'); input()";
    let run = s.python(&[], script).stdin(std::process::Stdio::piped()).start();
    run.line();
    let flags = format!(
        "
os.chdir('/proc/{}')
for fd in os.listdir('fd'):
    if os.path.basename(os.path.realpath('fd/' + fd)) in ('old', 'new'):
        print(int(open('fdinfo/' + fd).read().split()[3], 8) & os.O_DSYNC != 0)",
        s.server()
    );
    s.host_python(&flags).run().prints("True\nTrue\n");
}

#[test]
fn identity_size_and_times_equal_the_hosts() {
    let s = Scratch::new();
    s.outside(
        "mkdir d; echo text > d/file; ln -s d link; touch -d '1960-01-01 00:00:00.123456789' old",
    )
    .ok();
    s.inside(&[], "echo text > made; touch -d '2200-01-01 00:00:00.987654321' future").ok();
    let stat = "stat -c '%n %i %u %g %s %h %f %y %z' . * d/*; stat -fc '%S %b %l' .; ls -i";
    s.inside(&[], stat).prints(&s.outside(stat).ok().stdout);
}

#[test]
fn equal_inode_numbers_on_two_filesystems_make_no_loop() {
    let s = Scratch::new();
    let mut host = s.host_with_own_mounts();
    let nest = "for fs in a a/d/b; do mkdir $fs; mount -t tmpfs fs $fs; mkdir $fs/d; echo $fs > $fs/f; done";
    host.run(&format!("{nest}; test $(stat -c %i a/d) = $(stat -c %i a/d/b/d)")).ok();
    host.run("vfsbox run find -L a -printf '%D %i\n' | sort -u | wc -l").prints("6\n");
    host.run("vfsbox run sh -c 'cat a/f a/d/b/f; mv a/f a/d/b/g; cat a/d/b/g'")
        .prints("a\na/d/b\na\n");
}

#[test]
fn a_full_disk_reaches_the_program_and_leaves_no_phantom_bytes() {
    let s = Scratch::new();
    let mut host = s.host_with_own_mounts();
    host.run("mkdir disk; mount -t tmpfs -o size=64k disk disk; truncate -s 1M disk/sparse").ok();
    host.run("vfsbox run sh -c 'head -c 1M /dev/zero > disk/big'").fails().says("No space left");
    let script = "exec 3< disk/sparse; yes | dd of=disk/sparse bs=4k count=1 conv=notrunc
        tr -d \\\\0 <&3 | wc -c";
    host.run(&format!("vfsbox run sh -c '{script}'")).prints("0\n").says("No space left");
}
