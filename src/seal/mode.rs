//! The mode with which an entry merges.

/// `wanted` is the mode that the agent gave the entry, and `old` that of the one which it replaces.
///
/// Set-id bits go. Others gain no access to what existed, and no write access to what is new. The owner can always
/// read it, or nothing could check or undo it.
pub fn merged_mode(wanted: u32, old: Option<u32>, is_folder: bool) -> u32 {
    let wanted = wanted & 0o777;
    let allowed = match old {
        Some(old) if old & 0o777 == wanted => return wanted,
        Some(old) => {
            let others_had = old & 0o077;
            let execute_where_readable = (old & 0o044) >> 2;
            0o700 | others_had | execute_where_readable
        }
        None => 0o775,
    };
    let owner_can_read = if is_folder { 0o500 } else { 0o400 };
    (wanted & allowed) | owner_can_read
}

#[cfg(test)]
mod tests {
    use super::merged_mode;

    #[test]
    fn nobody_gains_access_and_the_owner_keeps_it() {
        assert_eq!(merged_mode(0o644, Some(0o600), false), 0o600);
        assert_eq!(merged_mode(0o755, Some(0o640), false), 0o750);
        assert_eq!(merged_mode(0o6777, None, false), 0o775);
        assert_eq!(merged_mode(0, None, false), 0o400);
        assert_eq!(merged_mode(0, Some(0o755), true), 0o500);
    }
}
