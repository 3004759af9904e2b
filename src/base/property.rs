//! The settings that every property test shares.

use proptest::test_runner::{Config, RngSeed};

/// Tries `cases` inputs. They are the same on every run, unless `PROPTEST_RNG_SEED` gives another number.
pub fn config(cases: u32) -> Config {
    let from_environment = Config::default();
    let rng_seed = match from_environment.rng_seed {
        RngSeed::Random => RngSeed::Fixed(2027),
        chosen => chosen,
    };
    Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..from_environment
    }
}
