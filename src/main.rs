use escrow::sandbox::init::launcher;
use std::process::ExitCode;

fn main() -> ExitCode {
    if !launcher::is_this_process() {
        return escrow::cli::main();
    }
    match launcher::main() {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}
