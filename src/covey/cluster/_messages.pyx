"""The messages of affinity propagation (Frey and Dueck, 2007), kept only for the pairs that can matter.

Availabilities of other rows are never positive. So while a pair's similarity is below its row's second-best
choice, it is neither best nor second, its responsibility is not positive, and its availability is that of all such
pairs in its column. When it first reaches that mark, its responsibility is replayed from the row's history. Every
value has the bits that the dense iteration gives it.
"""

cimport cython
from libc.math cimport INFINITY, fabs

from covey._core._arena cimport Arena, Piles
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport Index

import numpy as np

cdef Index ROWS_PER_TASK = 16


cdef struct Message:
    double similarity, availability, responsibility
    Index column


cdef struct Support:  # a positive responsibility
    double amount
    Index column


cdef struct Best:
    double first, second
    Index place  # of the first


cdef inline double positive(double value) noexcept nogil:
    return 0.5 * (value + fabs(value))  # exact, and never a branch


cdef inline double own_availability(Message own, double total, double damping) noexcept nogil:
    return own.availability * damping - (own.responsibility - total) * (1 - damping)


cdef inline void consider(Best* best, double value, Index place) noexcept nogil:
    if value > best.second:
        if value > best.first:
            best[0] = Best(value, best.first, place)
        else:
            best.second = value


@cython.final
cdef class Messages(Arena):
    cdef const double[:, ::1] similarities
    cdef Index n, n_steps
    cdef double damping, rest
    cdef Piles rows  # of messages; each begins with the row's own
    cdef Piles supports  # by row
    cdef double* waiting  # by row: the greatest similarity that has no message
    cdef double* totals  # by column: the positive responsibilities of other rows, and its own
    cdef double* shared  # by column: the availability of the pairs that have no message
    cdef double[:, ::1] history  # by row and step: the best choice

    def __init__(self, similarities, double damping):
        self.similarities, self.n, self.damping, self.rest = similarities, len(similarities), damping, 1 - damping
        self.rows, self.supports, self.history = Piles(self.n), Piles(self.n), np.empty((self.n, 32))
        self.waiting = <double*>self.take(self.n, sizeof(double))
        self.totals = <double*>self.zeros(self.n, sizeof(double))
        self.shared = <double*>self.zeros(self.n, sizeof(double))

    def step(self):
        """Pass all the messages once, and return which rows are exemplars."""
        if self.n_steps == self.history.shape[1]:
            self.history = np.hstack([self.history, self.history])
        parallel(respond, <void*>self, ceil_div(self.n, ROWS_PER_TASK), threads_for(self.n * (200.0 + self.n / 4)))
        if self.rows.failed or self.supports.failed:
            raise MemoryError("There is not enough memory for the messages. Raise preference, or use fewer rows.")
        exemplars = np.empty(self.n, np.uint8)
        cdef unsigned char[::1] out = exemplars
        cdef const Message* own
        cdef Index k
        with nogil:
            self.add_columns()
            for k in range(self.n):
                own = <const Message*>self.rows.piles[k].data
                self.shared[k] = self.shared[k] * self.damping - max(-self.totals[k], 0.0) * self.rest
                out[k] = own_availability(own[0], self.totals[k], self.damping) + own.responsibility > 0
        self.n_steps += 1
        return exemplars.view(bool)

    cdef void add_columns(self) noexcept nogil:
        """Row after row, as NumPy would."""
        cdef double* totals = self.totals
        cdef const Support* supports
        cdef Index i, m
        for i in range(self.n):
            totals[i] = 0
        for i in range(self.n):
            supports = <const Support*>self.supports.piles[i].data
            totals[i] += (<const Message*>self.rows.piles[i].data).responsibility
            for m in range(self.supports.piles[i].size // <Index>sizeof(Support)):
                totals[supports[m].column] += supports[m].amount

    cdef void respond(self, Index row) noexcept nogil:
        cdef Best best = Best(-INFINITY, -INFINITY, 0)
        cdef Message* messages = <Message*>self.rows.piles[row].data
        cdef Index count = self.rows.piles[row].size // <Index>sizeof(Message), m
        cdef const double* totals = self.totals
        cdef double damping = self.damping, rest = self.rest, rival, lack
        cdef Support* support
        if count:
            messages.availability = own_availability(messages[0], totals[row], damping)
            consider(&best, messages.availability + messages.similarity, 0)
        for m in range(1, count):
            lack = positive(positive(messages[m].responsibility) - totals[messages[m].column])
            messages[m].availability = messages[m].availability * damping - lack * rest
            consider(&best, messages[m].availability + messages[m].similarity, m)
        if count == 0:
            best = self.begin(row, best)
        elif self.waiting[row] >= best.second:
            best = self.admit(row, self.waiting[row], best.second, best)
        messages, count = <Message*>self.rows.piles[row].data, self.rows.piles[row].size // <Index>sizeof(Message)
        self.supports.piles[row].size = 0
        for m in range(count):
            rival = best.second if m == best.place else best.first
            messages[m].responsibility = messages[m].responsibility * damping + (messages[m].similarity - rival) * rest
            if messages[m].responsibility > 0 and m:
                support = <Support*>self.supports.extend(row, sizeof(Support))
                if support:
                    support[0] = Support(messages[m].responsibility, messages[m].column)
        self.history[row, self.n_steps] = best.first

    cdef Best begin(self, Index row, Best best) noexcept nogil:
        cdef Best plain = Best(-INFINITY, -INFINITY, 0)
        cdef Index k
        for k in range(self.n):
            consider(&plain, self.similarities[row, k], k)
        self.add_message(row, row, &best)
        return self.admit(row, INFINITY, plain.second, best)

    cdef Best admit(self, Index row, double highest, double needed, Best best) noexcept nogil:
        """Give messages to the similarities from `highest` to some way below `needed`, which saves later scans."""
        cdef const double* values = &self.similarities[row, 0]
        cdef double lowest = needed, waiting = -INFINITY
        cdef Index k
        if self.n_steps:
            lowest -= 0.3 * max(self.history[row, 0] - needed, 0.0)
        for k in range(self.n):
            if values[k] < lowest:
                waiting = max(waiting, values[k])
            elif values[k] <= highest and k != row:
                self.add_message(row, k, &best)
        self.waiting[row] = waiting
        return best

    cdef void add_message(self, Index row, Index column, Best* best) noexcept nogil:
        cdef Message message = Message(self.similarities[row, column], self.shared[column], 0, column)
        cdef Message* slot = <Message*>self.rows.extend(row, sizeof(Message))
        cdef Index step
        for step in range(self.n_steps):
            message.responsibility *= self.damping
            message.responsibility += (message.similarity - self.history[row, step]) * self.rest
        if slot:
            slot[0] = message
            consider(best, message.availability + message.similarity, slot - <Message*>self.rows.piles[row].data)


cdef void respond(void* messages, Index task, int worker) noexcept nogil:
    cdef Index row
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, (<Messages>messages).n)):
        (<Messages>messages).respond(row)
