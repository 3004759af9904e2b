//! The layer that hides secrets and ignored files. It lies over the real names, so nothing that the host does to a file
//! can take its mask away.

use super::Layer;
use crate::base::path::RelPath;
use crate::plan::Layout;
use crate::survey::{Hidden, Survey};
use std::io;

/// Hides what the survey found, and what is likely to appear.
pub fn fill(
    layer: &mut Layer,
    hidden: &Hidden,
    survey: &Survey,
    layout: &Layout,
) -> io::Result<()> {
    let zones = &survey.zones;
    hide(layer, hidden)?;
    // The user may yet add a key to one of these.
    for path in zones
        .harmless
        .iter()
        .filter(|path| !zones.hidden.covers(path))
    {
        layer.copy(path)?;
    }
    for path in &layout.covered_ahead {
        layer.whiteout(path)?;
    }
    Ok(())
}

/// Hides all but the holdouts, which the probes see.
pub fn hide(layer: &mut Layer, hidden: &Hidden) -> io::Result<()> {
    let is_outermost = |path: &RelPath| !hidden.covers(&path.parent());
    for (path, mask) in &hidden.masks {
        if !mask.spares_probes() && is_outermost(path) && !hidden.ignored.contains_key(path) {
            layer.stand_in(path, mask.text())?;
        }
    }
    for (path, &is_folder) in hidden.ignored.iter().filter(|(path, _)| is_outermost(path)) {
        if is_folder {
            layer.opaque(path)?;
        } else {
            layer.whiteout(path)?;
        }
    }
    Ok(())
}
