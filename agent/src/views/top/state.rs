//! What the user has chosen to see in `top`, and how keys change it.

use ratatui::{
    crossterm::event::{KeyCode, KeyEvent, KeyModifiers},
    widgets::TableState,
};

use crate::{
    snapshot::{Status, status::Usage},
    views::{
        names::shown,
        table::{self, Column},
    },
};

/// What a key asks of whoever supplies the statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Quit,
    /// Back or forth through a recording.
    Step(isize),
    /// To the previous or the next change of the warnings.
    Jump {
        is_forward: bool,
    },
    PlayOrPause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    Trouble,
    Name,
    By(Column),
}

impl Order {
    fn all() -> impl Iterator<Item = Self> + Clone {
        [Self::Trouble].into_iter().chain(Column::ALL.map(Self::By)).chain([Self::Name])
    }

    fn next(self) -> Self {
        Self::all().cycle().skip_while(|order| *order != self).nth(1).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Top {
    pub(super) order: Order,
    pub(super) is_reversed: bool,
    pub(super) filter: String,
    pub(super) is_typing: bool,
    /// The cgroup that the cursor follows as rows change places. At first it is the top row.
    pub(super) chosen: Option<String>,
    pub(super) is_open: bool,
    pub(super) shows_help: bool,
    pub(super) scroll: TableState,
    /// How many rows the last screen had.
    pub(super) page: usize,
}

impl Top {
    pub fn press(&mut self, key: KeyEvent, status: &Status) -> Option<Request> {
        let page = self.page.max(1) as isize;
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                return Some(Request::Quit);
            }
            _ if self.shows_help => self.shows_help = false,
            KeyCode::Char(letter) if self.is_typing => self.filter.push(letter),
            KeyCode::Backspace if self.is_typing => _ = self.filter.pop(),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Esc if self.is_open && !self.is_typing => self.is_open = false,
            KeyCode::Esc => (self.filter, self.is_typing) = Default::default(),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('?' | 'h') => self.shows_help = true,
            KeyCode::Char('q') => return Some(Request::Quit),

            KeyCode::Enter => {
                self.is_open = !self.is_open;
                self.move_cursor(0, status);
            }
            KeyCode::Up | KeyCode::Char('k') => self.move_cursor(-1, status),
            KeyCode::Down | KeyCode::Char('j') => self.move_cursor(1, status),
            KeyCode::PageUp => self.move_cursor(-page, status),
            KeyCode::PageDown => self.move_cursor(page, status),
            KeyCode::Home => self.move_cursor(isize::MIN, status),
            KeyCode::End => self.move_cursor(isize::MAX, status),

            KeyCode::Char('s') => self.sort(self.order.next(), false),
            KeyCode::Char('r') => self.sort(self.order, !self.is_reversed),
            KeyCode::Char(digit @ '0'..='7') => {
                self.sort(Order::all().nth(digit as usize - '0' as usize)?, false);
            }

            KeyCode::Left => return Some(Request::Step(-1)),
            KeyCode::Right => return Some(Request::Step(1)),
            KeyCode::Char('[') => return Some(Request::Step(-30)),
            KeyCode::Char(']') => return Some(Request::Step(30)),
            KeyCode::Char('g') => return Some(Request::Step(isize::MIN)),
            KeyCode::Char('G') => return Some(Request::Step(isize::MAX)),
            KeyCode::Char(way @ ('n' | 'p')) => {
                return Some(Request::Jump { is_forward: way == 'n' });
            }
            KeyCode::Char(' ') => return Some(Request::PlayOrPause),
            _ => {}
        }
        None
    }

    /// Whoever sorts wants to see the head of the new order.
    fn sort(&mut self, order: Order, is_reversed: bool) {
        (self.order, self.is_reversed, self.chosen) = (order, is_reversed, None);
    }

    fn move_cursor(&mut self, by: isize, status: &Status) {
        let rows = self.rows(status);
        let index = self.cursor(&rows).saturating_add_signed(by).min(rows.len().saturating_sub(1));
        self.chosen = rows.get(index).map(|usage| usage.workload.cgroup.clone());
    }

    pub(super) fn cursor(&self, rows: &[&Usage]) -> usize {
        rows.iter()
            .position(|usage| Some(&usage.workload.cgroup) == self.chosen.as_ref())
            .unwrap_or(0)
    }

    pub(super) fn rows<'a>(&self, status: &'a Status) -> Vec<&'a Usage> {
        let (mut rows, filter) = (table::by_trouble(status), self.filter.to_lowercase());
        rows.retain(|usage| {
            let name = shown(&usage.workload).to_lowercase();
            filter.split_whitespace().all(|word| name.contains(word))
        });
        match self.order {
            Order::Trouble => {}
            Order::Name => rows.sort_by_cached_key(|usage| shown(&usage.workload)),
            Order::By(column) => rows.sort_by(|a, b| column.compare(a, b)),
        }
        if self.is_reversed {
            rows.reverse();
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ratatui::{Terminal, backend::TestBackend};

    use super::*;
    use crate::views::{scenes, top::Scene};

    fn screen(
        status: &Status,
        keys: impl IntoIterator<Item = KeyCode>,
        size: (u16, u16),
    ) -> String {
        let mut terminal = Terminal::new(TestBackend::new(size.0, size.1)).unwrap();
        let mut top = Top::default();
        let scene = Scene { status, position: None, problem: None, has_colour: true };
        for key in [KeyCode::Null].into_iter().chain(keys) {
            top.press(key.into(), status);
            terminal.draw(|frame| top.draw(frame, &scene)).unwrap();
        }
        terminal.backend().to_string()
    }

    #[test]
    fn each_scene_with_its_first_row_opened() {
        for (name, status) in scenes::all() {
            insta::assert_snapshot!(name, screen(&status, [KeyCode::Enter], (100, 30)));
        }
    }

    #[test]
    fn a_filter_and_an_order_find_one_among_500() {
        let keys =
            "/WEB-49 ".chars().map(KeyCode::Char).chain([KeyCode::Enter, KeyCode::Char('1')]);
        insta::assert_snapshot!(screen(&scenes::leak(500), keys, (80, 24)));
    }

    #[test]
    fn the_cursor_stays_on_its_workload_when_rows_change_places() {
        let (mut top, mut status) = (Top::default(), scenes::healthy(5));
        top.press(KeyCode::End.into(), &status);
        let last = top.rows(&status)[4].workload.clone();
        status.workloads.iter_mut().find(|usage| usage.workload == last).unwrap().stalled =
            Some(1.0);
        assert_eq!(top.cursor(&top.rows(&status)), 0);
        assert_eq!(top.rows(&status)[0].workload, last);
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 48, ..crate::seeded() })]
        #[test]
        fn no_keys_and_no_size_push_the_verdict_off_the_screen(
            keys in prop::collection::vec(prop_oneof![
                prop::sample::select(vec![KeyCode::Enter, KeyCode::Esc, KeyCode::End, KeyCode::PageUp, KeyCode::Backspace]),
                prop::sample::select("/jksr?09\x1bé".chars().map(KeyCode::Char).collect::<Vec<_>>()),
            ], 0..12),
            size in (0..130u16, 0..40u16),
        ) {
            let screen = screen(&scenes::hostile(), keys, size);
            let has_room = size.0 >= 10 && size.1 >= 20;
            prop_assert!(!has_room || screen.starts_with("\" CRITICAL "), "{}", screen);
        }
    }
}
