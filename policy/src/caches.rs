//! The sizes of the processor's caches, from which some of the tuning values follow.

use std::sync::LazyLock;

/// What a core's own cache is taken to hold where Linux does not say: that of Zen 4 and Zen 5.
const USUAL_CORE_CACHE: usize = 1 << 20;

/// The bytes of the first core's caches of levels 2 and 3. The C library would give the sum over all dies.
static SIZES: LazyLock<[Option<usize>; 2]> = LazyLock::new(|| {
    [2, 3].map(|index| {
        let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
        let text = std::fs::read_to_string(path).ok()?;
        text.trim().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1024)
    })
});

/// The bytes of the largest cache that a core has to itself, which is that of level 2.
pub fn core_cache() -> usize {
    SIZES[0].unwrap_or(USUAL_CORE_CACHE)
}

/// The bytes of the last cache before memory, if Linux tells them.
pub fn last_level_cache() -> Option<usize> {
    SIZES[1].or(SIZES[0])
}
