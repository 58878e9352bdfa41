//! A number for each slot, stored as a bit-sliced index: one bitmap for each binary digit.
//!
//! Comparing a block of 512 numbers with a bound takes one operation for each digit, whatever the bound is. So a
//! range that no request has asked for before costs the same as any other.

use stadion_api::fleet::Order;

use super::bitmap::{Bitmap, Bits, ByBlock, Selection, Slot, Sparse};

/// The numbers of one block, in two's complement, with as many digits as the widest has needed.
#[derive(Default)]
pub struct Numbers {
    /// The slots that have a number. The digits of the others mean nothing.
    pub present: Bits,
    non_negative: Bits,
    /// The least significant comes first.
    digits: Vec<Bits>,
}

impl Sparse for Numbers {
    fn is_unused(&self) -> bool {
        self.present.is_empty()
    }
}

impl Numbers {
    fn make_room_for(&mut self, number: i64) {
        while !matches!(number >> self.digits.len(), 0 | -1) {
            self.digits.push(!self.non_negative);
        }
    }

    fn set(&mut self, offset: usize, number: Option<i64>) {
        self.present.set(offset, number.is_some());
        let Some(number) = number else { return };
        self.make_room_for(number);
        self.non_negative.set(offset, number >= 0);
        for (place, digit) in self.digits.iter_mut().enumerate() {
            digit.set(offset, (number >> place) & 1 == 1);
        }
    }

    #[inline]
    pub fn at_least(&self, bound: i64) -> Bits {
        match bound >> self.digits.len() {
            1.. => return Bits::NONE,
            ..-1 => return Bits::ALL,
            _ => {}
        }
        // The slots whose digits so far are no less than the bound's. Its trailing zeros rule out none.
        let mut passing = Bits::ALL;
        for (place, digit) in self.digits.iter().enumerate().skip(bound.trailing_zeros() as usize) {
            passing = if (bound >> place) & 1 == 1 { passing & *digit } else { passing | *digit };
        }
        if bound >= 0 { passing & self.non_negative } else { passing | self.non_negative }
    }

    #[inline]
    pub fn at_most(&self, bound: i64) -> Bits {
        bound.checked_add(1).map_or(Bits::ALL, |next| !self.at_least(next))
    }

    /// A `max` of 0 means none, as in a selector.
    #[inline]
    pub fn within(&self, min: i64, max: i64) -> Bits {
        if max == 0 { self.at_least(min) } else { self.at_least(min) & self.at_most(max) }
    }

    /// The slots whose number sorts before `number`.
    #[inline]
    fn before(&self, number: i64, order: Order) -> Bits {
        if order == Order::Ascending { !self.at_least(number) } else { !self.at_most(number) }
    }

    /// The slots whose number sorts before `number` or equals it.
    #[inline]
    fn not_after(&self, number: i64, order: Order) -> Bits {
        if order == Order::Ascending { self.at_most(number) } else { self.at_least(number) }
    }

    /// The number that sorts first among `slots`, which must not be empty, and the slots that have it.
    fn first(&self, mut slots: Bits, order: Order) -> (i64, Bits) {
        let prefers_one = order == Order::Descending;
        let mut next_digit = |digit: Bits| {
            let preferred = slots & if prefers_one { digit } else { !digit };
            if preferred.is_empty() {
                return !prefers_one;
            }
            slots = preferred;
            prefers_one
        };
        let mut number = if next_digit(self.non_negative) { 0 } else { -1 };
        for digit in self.digits.iter().rev() {
            number = (number << 1) | i64::from(next_digit(*digit));
        }
        (number, slots)
    }
}

/// What a filter does with the slots that have no number.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Keep,
    Drop,
}

#[derive(Default)]
pub struct Column(ByBlock<Numbers>);

impl Sparse for Column {
    fn is_unused(&self) -> bool {
        self.0.is_unused()
    }
}

impl Column {
    pub fn set(&mut self, slot: Slot, number: Option<i64>) {
        self.0.edit(slot.block, |numbers| numbers.set(slot.offset, number));
    }

    /// Changes the number of all of `slots`, which must be `old`. Neither number may be negative.
    pub fn replace(&mut self, slots: &Bitmap, old: i64, new: i64) {
        if old == new {
            return;
        }
        self.0.join(slots, |_, numbers, slots| {
            numbers.make_room_for(new);
            let mut differing = old ^ new;
            while differing != 0 {
                let digit = &mut numbers.digits[differing.trailing_zeros() as usize];
                *digit = *digit ^ *slots;
                differing &= differing - 1;
            }
        });
    }

    /// Keeps the slots whose number passes `test`.
    #[inline]
    pub fn filter(&self, selection: &mut Selection, missing: Missing, test: impl Fn(&Numbers) -> Bits) {
        if missing == Missing::Keep && self.is_unused() {
            return;
        }
        let mut cursor = self.0.cursor();
        let mut work = 0;
        selection.retain(|block, slots| {
            let Some(numbers) = cursor.get(block) else {
                return if missing == Missing::Keep { slots } else { Bits::NONE };
            };
            work += numbers.digits.len();
            match missing {
                Missing::Keep => slots & (test(numbers) | !numbers.present),
                Missing::Drop => slots & test(numbers) & numbers.present,
            }
        });
        selection.work += work as u64;
    }

    /// Keeps the slots whose number sorts first, and returns it. If no slot has a number, all are kept.
    pub fn keep_first(&self, selection: &mut Selection, order: Order) -> Option<i64> {
        let mut cursor = self.0.cursor();
        let mut work = 0;
        // The first number so far, and the block in which it was met.
        let mut leader = None;
        selection.retain(|block, slots| {
            let numbers = cursor.get(block).filter(|numbers| !(slots & numbers.present).is_empty());
            let Some(numbers) = numbers else {
                return if leader.is_none() { slots } else { Bits::NONE };
            };
            work += numbers.digits.len();
            let mut contenders = slots & numbers.present;
            if let Some((number, _)) = leader {
                contenders = contenders & numbers.not_after(number, order);
                if contenders.is_empty() || (contenders & numbers.before(number, order)).is_empty() {
                    return contenders;
                }
            }
            let (number, holders) = numbers.first(contenders, order);
            leader = Some((number, block));
            holders
        });
        selection.work += work as u64;
        let (number, block) = leader?;
        selection.start_at(block);
        Some(number)
    }

    /// Keeps the slots that are in as many of `bitmaps` as their number says. None may be in more.
    pub fn keep_equal_to_count(&self, selection: &mut Selection, bitmaps: &[&Bitmap]) {
        if selection.is_empty() {
            return;
        }
        let mut cursor = self.0.cursor();
        let mut members: Vec<_> = bitmaps.iter().map(|bitmap| bitmap.cursor()).collect();
        let mut remainder = Vec::new();
        selection.work += (bitmaps.len() * selection.blocks().len()) as u64;
        selection.retain(|block, slots| {
            let Some(numbers) = cursor.get(block) else { return Bits::NONE };
            remainder.clone_from(&numbers.digits);
            for members in members.iter_mut().filter_map(|members| members.get(block)) {
                // Subtracts one from the remainder of each member.
                let mut borrow = *members;
                for digit in &mut remainder {
                    *digit = *digit ^ borrow;
                    borrow = borrow & *digit;
                }
            }
            remainder.iter().fold(slots, |slots, digit| slots & !*digit)
        });
    }
}
