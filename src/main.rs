use escrow::sandbox::launcher;
use std::process::ExitCode;

fn main() -> ExitCode {
    if launcher::is_this_process() {
        return launcher::main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    escrow::cli::main()
}
