#include "base/timestamp.h"

#include <time.h>

#include "base/units.h"

/* The calendar repeats every 400 years. Years here begin in March, which puts a leap day last. */
enum {
    ERA_DAYS = 146097,
    DAYS_BEFORE_1970 = 719468,
};

#define YEAR_1_US (-719162 * DAY)
#define YEAR_10000_US (2932897 * DAY)

struct date {
    int year;
    int month;
    int day;
};

static int64_t days_of(struct date date)
{
    int year = date.year - (date.month <= 2);
    int day_of_year = (153 * ((date.month + 9) % 12) + 2) / 5 + date.day - 1;
    return year * 365 + year / 4 - year / 100 + year / 400 + day_of_year - DAYS_BEFORE_1970;
}

static struct date date_of(int64_t days_since_1970)
{
    int days = (int)days_since_1970 + DAYS_BEFORE_1970;
    int century = (4 * days + 3) / ERA_DAYS;
    days -= century * ERA_DAYS / 4;
    int year = (4 * days + 3) / 1461;
    days -= year * 1461 / 4;
    int month = (5 * days + 2) / 153;
    return (struct date){100 * century + year + (month >= 10), (month + 2) % 12 + 1,
                         days - (153 * month + 2) / 5 + 1};
}

bool timestamp_is_valid(int64_t time_us)
{
    return time_us >= YEAR_1_US && time_us < YEAR_10000_US;
}

static bool take_byte(struct slice *rest, char byte)
{
    bool found = rest->size && *rest->data == byte;
    *rest = (struct slice){rest->data + found, rest->size - found};
    return found;
}

static bool take_number(struct slice *rest, size_t digits, int max, int *number)
{
    if (rest->size < digits)
        return false;
    *number = 0;
    for (size_t i = 0; i < digits; i++) {
        unsigned digit = (unsigned char)rest->data[i] - '0';
        if (digit > 9)
            return false;
        *number = *number * 10 + (int)digit;
    }
    *rest = (struct slice){rest->data + digits, rest->size - digits};
    return *number <= max;
}

/* HH, HH:MM or HH:MM:SS, as both a time and an offset are written. */
static inline bool take_clock(struct slice *rest, int64_t *clock_us)
{
    int hour, minute = 0, second = 0;
    if (!take_number(rest, 2, 23, &hour) ||
        (take_byte(rest, ':') && !take_number(rest, 2, 59, &minute)) ||
        (take_byte(rest, ':') && !take_number(rest, 2, 59, &second)))
        return false;
    *clock_us = hour * HOUR + minute * MINUTE + second * SECOND;
    return true;
}

/* In another time zone, the first and last hours of the range fall in 1 BC and in 10000. */
static bool take_year(struct slice *rest, int *year)
{
    bool before_christ = rest->size > 3 && memcmp(rest->data + rest->size - 3, " BC", 3) == 0;
    rest->size -= before_christ ? 3 : 0;
    size_t digits = rest->size > 4 && rest->data[4] != '-' ? 5 : 4;
    if (!take_number(rest, digits, before_christ ? 1 : 10000, year) || *year == 0)
        return false;
    *year -= before_christ;
    return true;
}

bool timestamp_parse(struct slice text, int64_t *time_us)
{
    struct date date;
    int64_t clock_us, offset_us = 0;
    if (!text.data || !take_year(&text, &date.year) || !take_byte(&text, '-') ||
        !take_number(&text, 2, 12, &date.month) || !take_byte(&text, '-') ||
        !take_number(&text, 2, 31, &date.day) || !date.month || !date.day ||
        !(take_byte(&text, ' ') || take_byte(&text, 'T')) || !take_clock(&text, &clock_us))
        return false;
    int64_t days = days_of(date);
    if (date.day > 28 && date_of(days).day != date.day)
        return false;
    if (take_byte(&text, '.'))
        for (int digit, unit_us = 100000; take_number(&text, 1, 9, &digit); unit_us /= 10)
            clock_us += (int64_t)digit * unit_us;
    bool west = take_byte(&text, '-');
    if (!west && !take_byte(&text, '+'))
        take_byte(&text, 'Z');
    else if (!take_clock(&text, &offset_us))
        return false;
    *time_us = days * DAY + clock_us + (west ? offset_us : -offset_us);
    return text.size == 0 && timestamp_is_valid(*time_us);
}

static char *put_pair(char *out, unsigned number)
{
    *out++ = (char)('0' + number / 10);
    *out++ = (char)('0' + number % 10);
    return out;
}

static char *put_part(char *out, char before, unsigned number)
{
    *out = before;
    return put_pair(out + 1, number);
}

static char *put_time(char *out, uint64_t seconds_since_year_1, unsigned nanoseconds, int digits)
{
    unsigned clock = seconds_since_year_1 % (DAY / SECOND);
    struct date date = date_of((int64_t)(seconds_since_year_1 / (DAY / SECOND)) + YEAR_1_US / DAY);
    out = put_pair(put_pair(out, date.year / 100), date.year % 100);
    out = put_part(put_part(out, '-', date.month), '-', date.day);
    out = put_part(out, 'T', clock / 3600);
    out = put_part(put_part(out, ':', clock / 60 % 60), ':', clock % 60);
    for (int i = 0; digits == TIMESTAMP_SHORTEST ? nanoseconds != 0 : i < digits; i++) {
        if (i == 0)
            *out++ = '.';
        *out++ = (char)('0' + nanoseconds / 100000000);
        nanoseconds = nanoseconds % 100000000 * 10;
    }
    *out++ = 'Z';
    return out;
}

char *timestamp_put(char *out, int64_t time_us, int fraction_digits)
{
    uint64_t since_year_1_us = time_us - YEAR_1_US;
    return put_time(out, since_year_1_us / SECOND, since_year_1_us % SECOND * 1000,
                    fraction_digits);
}

char *timestamp_put_nanoseconds(char *out, int64_t seconds, uint32_t nanoseconds)
{
    return put_time(out, seconds - YEAR_1_US / SECOND, nanoseconds, TIMESTAMP_SHORTEST);
}

int64_t timestamp_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

int64_t timestamp_monotonic_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}
