//! One allocation holds every tensor. A tensor's room is reused once its last reader has run.

use std::ops::Range;

use crate::fusion::Step;
use crate::graph::Graph;
use crate::storage::{Shape, Storage, View, ViewMut};
use crate::whg;

#[derive(Default)]
pub struct Arena {
    words: Vec<u64>,
    /// These three are by tensor id. A tensor that fusion removed has no room.
    shapes: Vec<Shape>,
    storages: Vec<Storage>,
    rooms: Vec<Range<usize>>,
}

impl Arena {
    pub fn new(graph: &Graph) -> Self {
        let storages = graph.tensors.iter().map(|tensor| Storage::holding(tensor.bounds)).collect();
        Arena { storages, ..Arena::default() }
    }

    /// Gives each step's result the first gap that holds it. The words keep what earlier decodes left in them.
    pub fn plan(&mut self, steps: &[Step], shapes: Vec<Shape>) {
        if shapes == self.shapes {
            return whg::path("arena-same-plan");
        }
        self.rooms = vec![0..0; shapes.len()];
        let mut live: Vec<Range<usize>> = Vec::new();
        let mut peak = 0;
        for step in steps {
            let size = self.storages[step.result].words(shapes[step.result].elements());
            let (mut start, mut position) = (0, 0);
            while position < live.len() && live[position].start - start < size {
                start = live[position].end;
                position += 1;
            }
            if start < peak {
                whg::path("arena-reuse");
            }
            self.rooms[step.result] = start..start + size;
            live.insert(position, start..start + size);
            peak = peak.max(start + size);
            for &tensor in &step.frees {
                live.retain(|room| *room != self.rooms[tensor]);
            }
        }
        if peak > self.words.len() {
            if !self.words.is_empty() {
                whg::path("arena-grow");
            }
            self.words.resize(peak, 0);
        }
        self.shapes = shapes;
    }

    pub fn view(&self, id: usize) -> View<'_> {
        View { shape: self.shapes[id], storage: self.storages[id], words: &self.words[self.rooms[id].clone()] }
    }

    pub fn view_mut(&mut self, id: usize) -> ViewMut<'_> {
        ViewMut { shape: self.shapes[id], storage: self.storages[id], words: &mut self.words[self.rooms[id].clone()] }
    }

    pub fn source_and_result(&mut self, source: usize, result: usize) -> (View<'_>, ViewMut<'_>) {
        let rooms = [self.rooms[source].clone(), self.rooms[result].clone()];
        let [from, to] = self.words.get_disjoint_mut(rooms).expect("live tensors do not overlap");
        (
            View { shape: self.shapes[source], storage: self.storages[source], words: from },
            ViewMut { shape: self.shapes[result], storage: self.storages[result], words: to },
        )
    }
}
