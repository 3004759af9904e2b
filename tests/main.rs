//! Drives the real binary on the real kernel, as an unprivileged user.

mod common;

mod example;
