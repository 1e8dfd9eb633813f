//! The names in git's index. Asking git would run programs that the repository configures.

/// The paths that an index of version 2, 3 or 4 lists, up to anything that is malformed.
pub(super) fn tracked(index: &[u8], hash_len: usize) -> impl Iterator<Item = Vec<u8>> {
    const HEADER: usize = 12;
    /// Times, device, inode, mode, owner and size.
    const STAT: usize = 40;
    const EXTENDED: u8 = 0x40;

    let word = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let count = word(8).filter(|_| index.starts_with(b"DIRC")).unwrap_or(0);
    let compressed = word(4) == Some(4);
    let (mut start, mut path) = (HEADER, Vec::new());
    (0..count).map_while(move |_| {
        let flags = start + STAT + hash_len;
        let mut at = flags + if index.get(flags)? & EXTENDED == 0 { 2 } else { 4 };
        let dropped = if compressed { varint(index, &mut at)? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        let name = index.get(at..)?.split(|byte| *byte == 0).next()?;
        path.extend_from_slice(name);
        let length = at + name.len() + 1 - start;
        start += if compressed { length } else { length.next_multiple_of(8) };
        Some(path.clone())
    })
}

fn varint(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value += usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
