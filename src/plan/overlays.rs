//! Adds the overlays of the stores and of the project to a plan, with the mounts that show them.

use super::sources::{Source, Sources};
use super::{Layers, Layout, Op, Overlay, Plan, View};
use crate::base::path::{AnyPath, RelPath};
use std::collections::BTreeMap;

impl Layout<'_> {
    pub(super) fn add_stores(&self, plan: &mut Plan, view: View, layers: &Layers) {
        for (store_index, store) in self.survey.tools.stores.iter().enumerate() {
            let at = AnyPath::from(&store.path);
            if view == View::Inspect {
                plan.mounts.push(Op::Bind { at });
                continue;
            }
            let overlay = plan.overlays.len();
            let upper = Layers::store(&layers.slot, store_index);
            plan.overlays.push(Overlay {
                lowers: self.store_lowers(store_index, layers),
                upper: Some((upper.into(), layers.work(overlay).into())),
            });
            plan.writable.push(at.clone());
            plan.mounts.push(Op::Layer {
                overlay,
                path: RelPath::ROOT,
                at,
                writable: true,
            });
        }
    }

    fn store_lowers(&self, store_index: usize, layers: &Layers) -> Vec<AnyPath> {
        let store = &self.survey.tools.stores[store_index];
        let mut lowers = Vec::new();
        for slot in &layers.earlier {
            lowers.push(Layers::store(slot, store_index).into());
        }
        // What hides the project's own build products has to hide those in a store too.
        let is_blinded = store.is_build && layers.blind.is_some();
        if store.exists && !is_blinded {
            lowers.push(AnyPath::from(&store.path));
        }
        // With no lower layer named, the upper one would be bound as it is, and keep the state folder's `noexec`.
        if !self.system.state_is_plain {
            lowers.push(layers.absent().into());
        }
        lowers
    }

    pub(super) fn add_project(&self, plan: &mut Plan, sources: &Sources, layers: &Layers) {
        let overlays = self.add_project_overlays(plan, sources, layers);
        for (path, &source) in sources {
            let at = AnyPath::from(path.under(&self.contract.root));
            let writable = source == Source::Writable;
            if writable {
                plan.writable.push(at.clone());
            }
            let mount = match source {
                Source::Real if path.is_root() => Op::Bind { at },
                Source::Real => Op::Pin { at },
                Source::Overlay | Source::Writable => {
                    let root = self.overlay_root_of(path);
                    Op::Layer {
                        overlay: overlays[&root],
                        path: path.strip(&root).unwrap_or_default(),
                        at,
                        writable,
                    }
                }
            };
            plan.mounts.push(mount);
        }
    }

    /// Adds an overlay for each of `roots` that a source needs, and returns their indexes in the plan.
    fn add_project_overlays(
        &self,
        plan: &mut Plan,
        sources: &Sources,
        layers: &Layers,
    ) -> BTreeMap<RelPath, usize> {
        let mut needs_upper = BTreeMap::<RelPath, bool>::new();
        for (path, &source) in sources {
            if source != Source::Real {
                let root = self.overlay_root_of(path);
                *needs_upper.entry(root).or_default() |= source == Source::Writable;
            }
        }
        let mut indexes = BTreeMap::new();
        // The innermost come first. The uppers nest as the folders do, and overlayfs objects to an upper inside one
        // that is already mounted.
        for (root, needs_upper) in needs_upper.into_iter().rev() {
            let index = plan.overlays.len();
            let upper = root.under(&Layers::upper(&layers.slot));
            plan.overlays.push(Overlay {
                lowers: self.project_lowers(&root, layers),
                upper: needs_upper.then(|| (upper.into(), layers.work(index).into())),
            });
            indexes.insert(root, index);
        }
        indexes
    }

    fn project_lowers(&self, root: &RelPath, layers: &Layers) -> Vec<AnyPath> {
        let mut trees = layers.on_project();
        // overlayfs merges the tops of its layers even where one is marked opaque.
        if !self.is_replaced(root) {
            trees.push(layers.scaffold.clone());
            let real_can_be_layer = self.roots[root];
            trees.extend(real_can_be_layer.then(|| self.contract.root.to_path_buf()));
        }
        trees.iter().map(|tree| root.under(tree).into()).collect()
    }
}
