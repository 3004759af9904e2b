use escrow::sandbox::init;
use std::process::ExitCode;

fn main() -> ExitCode {
    if init::is_init() {
        return init::main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    escrow::cli::main()
}
