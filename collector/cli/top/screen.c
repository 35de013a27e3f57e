#include "cli/top/screen.h"

#include <curses.h>
#include <math.h>

#include "base/text.h"
#include "cli/live_source.h"
#include "cli/print/explanation.h"
#include "cli/times.h"
#include "cli/top/columns.h"
#include "query/hurts.h"

#define ESCAPE_DELAY_MS 25
#define TROUBLE_PAIR 1
#define FIRST_ROW_LINE 2

int screen_open(struct display *screen, struct error *error)
{
	const char *no_colour = getenv("NO_COLOR");

	locale_is_utf8(); /* sets the locale, which ncurses reads once */
	screen->terminal = newterm(NULL, stdout, stdin);
	if (!screen->terminal)
		return error_set(error, -ENOTTY, "cannot drive a terminal of type \"%s\"; set TERM",
				 getenv("TERM") ?: "");
	cbreak();
	noecho();
	nodelay(stdscr, TRUE);
	keypad(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	screen->has_colour = has_colors() && !(no_colour && *no_colour);
	if (screen->has_colour) {
		start_color();
		use_default_colors();
		init_pair(TROUBLE_PAIR, COLOR_RED, -1);
	}
	return 0;
}

void screen_close(struct display *screen)
{
	if (!screen->terminal)
		return;
	endwin();
	delscreen(TAKE_PTR(screen->terminal));
}

/* Writes text in a field and a blank, as far as the line goes. */
static void put(const char *text, int width, attr_t attributes)
{
	int room = COLS - 1 - getcurx(stdscr);
	char fitted[2 * UNIT_NAME_SIZE];

	if (room <= 0)
		return;
	attron(attributes);
	addstr(text_fit(fitted, sizeof(fitted), text, MIN(width, room)));
	attroff(attributes);
	if (width < room)
		addch(' ');
}

static void put_right(const char *text, int width, attr_t attributes)
{
	char padded[FIGURE_SIZE];

	snprintf(padded, sizeof(padded), "%*s", width, text);
	put(padded, width, attributes);
}

static void put_line(int line, const char *text, attr_t attributes)
{
	if (move(line, 0) != ERR)
		put(text, COLS, attributes);
}

static bool is_count(enum column column)
{
	return column == COLUMN_MISSES || column == COLUMN_DISK || column == COLUMN_NETWORK;
}

/* A sparkline's top is at least this, so that noise stays flat. */
static double lowest_top(enum column column)
{
	if (column == COLUMN_IPC)
		return 1;
	if (column == COLUMN_LATENCY)
		return 1e-3;
	return is_count(column) ? 1e5 : 0.1;
}

/* A cell has the highest figure of the frames that mostly lie in it, or that span its middle. */
static void add_to_trend(const struct frame *frame, const struct row *row, enum column column,
			 struct time_range range, double *cells, int width)
{
	double cell_ms = (double)MAX(range.until_ms - range.since_ms, 1) / width;
	double start = (double)(frame->start_ms - range.since_ms) / cell_ms;
	double end = (double)(frame->end_ms - range.since_ms) / cell_ms;
	double figure = column_figure(column, row->units, frame);

	/* Usage and counters reach back to the reading before. */
	if (column < COLUMN_WAITS)
		start = fmin(start, end - 1000 * ns_to_seconds(frame->usage.measured_ns) / cell_ms);
	for (int cell = 0; cell < width; cell++)
		if (floor((start + end) / 2) == cell || (start <= cell + 0.5 && cell + 0.5 < end))
			cells[cell] = fmax(cells[cell], figure);
}

static void find_trend(const struct view *view, const struct row *row, enum column column,
		       double *cells, int width)
{
	struct time_range range = view_range(view);

	if (view->step_ms > 0)
		range.since_ms = range.until_ms - width * view->step_ms;
	for (int cell = 0; cell < width; cell++)
		cells[cell] = NAN;
	array_for_each(slice, &view->window.slices.list) {
		_cleanup_(frame_unrefp) struct frame *frame = slice_unpack(*slice, row->units);

		if (frame)
			add_to_trend(frame, row, column, range, cells, width);
	}
	if (view->step_ms > 0)
		cells[width - 1] = row->figures[column];
}

static void put_trend(const struct view *view, const struct row *row, enum column column, int width)
{
	static const char *const blocks[] = { "\u2581", "\u2582", "\u2583", "\u2584",
					      "\u2585", "\u2586", "\u2587", "\u2588" };
	static const char *const plain[] = { "_", ".", ",", "-", "=", "+", "*", "#" };
	const char *const *levels = locale_is_utf8() ? blocks : plain;
	char line[4 * TREND_STEPS + 1] = "", *end = line;
	double cells[TREND_STEPS], top = lowest_top(column);

	find_trend(view, row, column, cells, width);
	for (int cell = 0; cell < width; cell++)
		top = fmax(top, cells[cell]);
	for (int cell = 0; cell < width; cell++)
		if (isfinite(cells[cell]))
			end = stpcpy(end, levels[lround(fmax(cells[cell], 0) / top * 7)]);
		else
			end = stpcpy(end, " ");
	put(line, width, A_NORMAL);
}

static const char *format_figure(char out[FIGURE_SIZE], enum column column, double value)
{
	if (is_count(column) || isnan(value))
		return format_count(out, value);
	if (column == COLUMN_LATENCY)
		return format_seconds(out, value);
	if (column != COLUMN_IPC)
		return format_percent(out, value);
	snprintf(out, FIGURE_SIZE, "%.2f", value);
	return out;
}

static int diagnose(const struct view *view, const struct row *row, struct diagnosis *ret)
{
	struct evidence evidence = window_evidence(&view->window);

	if (view->step_ms > 0)
		evidence.slice_count = 0;
	return diagnosis_make(&evidence, row->units, ret);
}

static attr_t trouble_attributes(const struct display *screen)
{
	return screen->has_colour ? COLOR_PAIR(TROUBLE_PAIR) : A_NORMAL;
}

static void draw_row(const struct display *screen, const struct top_model *model,
		     const struct view *view, const struct row *row,
		     const struct column_widths *widths)
{
	_cleanup_(diagnosis_done) struct diagnosis diagnosis = {};
	char figure[FIGURE_SIZE], cell[FIGURE_SIZE], name[UNIT_NAME_SIZE],
		shortened[UNIT_NAME_SIZE];
	const char *culprit = "?";

	put(shorten(shortened, sizeof(shortened), row->name, widths->name), widths->name, A_NORMAL);
	for (int column = 0; column < FIGURE_COLUMNS; column++) {
		if (widths->figures[column] == 0)
			continue;
		snprintf(cell, sizeof(cell), "%s%.16s", row->is_estimate[column] ? "~" : "",
			 format_figure(figure, column, row->figures[column]));
		put_right(cell, widths->figures[column], A_NORMAL);
	}
	put_trend(view, row, model->sort == COLUMN_NAME ? COLUMN_CPU : model->sort, widths->trend);
	if (diagnose(view, row, &diagnosis) == 0)
		culprit = culprit_in_brief(&diagnosis, name);
	put(shorten(shortened, sizeof(shortened), culprit, widths->culprit), widths->culprit,
	    culprit[0] ? trouble_attributes(screen) : A_NORMAL);
}

static void draw_head(const struct top_model *model, const struct column_widths *widths)
{
	char title[COLUMN_TITLE_SIZE];

	if (move(FIRST_ROW_LINE - 1, 0) == ERR)
		return;
	attron(A_BOLD);
	put(column_title(COLUMN_NAME, title), widths->name, A_NORMAL);
	for (int column = 0; column < FIGURE_COLUMNS; column++)
		if (widths->figures[column] > 0)
			put_right(column_title(column, title), widths->figures[column],
				  (int)model->sort == column ? A_UNDERLINE : A_NORMAL);
	put("TREND", widths->trend, A_NORMAL);
	put("TOP CULPRIT", widths->culprit, A_NORMAL);
	attroff(A_BOLD);
}

static void draw_table(struct display *screen, const struct top_model *model,
		       const struct view *view)
{
	size_t page = screen->page_size, first = screen->first_row;
	struct column_widths widths = columns_fit(model, COLS);

	draw_head(model, &widths);
	first = MIN(MIN(first, model->cursor), MAX(model->shown_count, page) - page);
	first = screen->first_row = MAX(first + page, model->cursor + 1) - page;
	for (size_t i = first; i < MIN(model->shown_count, first + page); i++) {
		if (move((int)(FIRST_ROW_LINE + i - first), 0) == ERR)
			break;
		attrset(i == model->cursor ? A_REVERSE : A_NORMAL);
		draw_row(screen, model, view, &model->rows[i], &widths);
	}
	attrset(A_NORMAL);
	if (model->shown_count == 0)
		put_line(FIRST_ROW_LINE,
			 model->frame ? "No unit matches the filter." : "Measuring...", A_NORMAL);
}

static void draw_why(const struct display *screen, const struct top_model *model,
		     const struct view *view)
{
	_cleanup_(diagnosis_done) struct diagnosis diagnosis = {};
	const struct row *row = top_model_followed(model);
	_cleanup_(buf_done) struct buf text = {};
	char *rest, *line;

	if (!row)
		buf_add_text(&text, "This unit does not exist at this time.");
	else if (diagnose(view, row, &diagnosis) == 0 && hurts_find(&diagnosis) == 0)
		write_explanation(&diagnosis, COLS - 1, &text);
	rest = text.data;
	for (int i = 0; i < screen->page_size && (line = strsep(&rest, "\n")); i++)
		put_line(FIRST_ROW_LINE + i, line, i == 0 ? A_BOLD : A_NORMAL);
}

static void write_missing_source(const char *source, const struct coverage *coverage, void *title)
{
	if (coverage->state == COMPONENT_PAUSED || coverage->paused_ns > 0)
		buf_printf(title, "; %s over budget", source);
	else if (coverage->state != COMPONENT_ACTIVE)
		buf_printf(title, "; no %s", source);
}

static void draw_title(const struct display *screen, const struct top_model *model,
		       const struct playback *playback)
{
	const struct view *view = playback_view(playback);
	const struct window *window = &view->window;
	char sort[COLUMN_TITLE_SIZE], range[RANGE_TEXT_SIZE];
	_cleanup_(buf_done) struct buf title = {};

	buf_printf(&title, "%zu units, by %s%s", model->shown_count,
		   column_title(model->sort, sort), model->reversed ? " reversed" : "");
	if (!playback_is_home(playback))
		buf_printf(&title, "; paused at %s", range_text(range, view_range(view)));
	else if (window->is_past)
		buf_printf(&title, "; all of %s", range_text(range, view_range(view)));
	if (window->sum)
		frame_list_sources(window->sum, write_missing_source, &title);
	if (window->sum && frame_hidden_cgroups(window->sum))
		buf_printf(&title, "; %s", frame_hidden_cgroups(window->sum));
	if (model->filter[0])
		buf_printf(&title, "; filter \"%s\"", model->filter);
	buf_printf(&title, "; %s", screen->origin);
	put_line(0, title.data ?: "", A_NORMAL);
}

static void write_step(int64_t step_ms, struct buf *out)
{
	if (step_ms % 3600000 == 0)
		buf_printf(out, "%dh", (int)(step_ms / 3600000));
	else if (step_ms % 60000 == 0)
		buf_printf(out, "%dm", (int)(step_ms / 60000));
	else
		buf_printf(out, "%gs", (double)step_ms / 1000);
}

static void draw_keys(const struct display *screen, const struct playback *playback)
{
	_cleanup_(buf_done) struct buf keys = {};

	if (screen->mode == SCREEN_WHY)
		buf_add_text(&keys, "Esc back");
	else
		buf_add_text(&keys, "Enter why  s sort  r reverse  / filter");
	if (!playback_is_home(playback))
		buf_add_text(&keys, playback->delay_ns > 0 ? "  Space live" : "  Space all");
	else if (playback->delay_ns > 0)
		buf_add_text(&keys, "  Space pause");
	buf_add_text(&keys, "  [ ] step  + - ");
	write_step(playback->step_ms, &keys);
	buf_add_text(&keys, "  q quit");
	if (screen->mode == SCREEN_TABLE && COLS >= WIDE_FROM)
		buf_add_text(&keys, "  (100% is one CPU or task)");
	put_line(LINES - 1, keys.data ?: "", A_DIM);
}

void screen_draw(struct display *screen, const struct top_model *model,
		 const struct playback *playback)
{
	char prompt[sizeof(model->filter) + 16];
	struct error notice;
	bool has_notice = playback_notice(playback, &notice)[0];

	screen->page_size = MAX(LINES - FIRST_ROW_LINE - 1 - has_notice, 1);
	erase();
	draw_title(screen, model, playback);
	if (screen->mode == SCREEN_WHY)
		draw_why(screen, model, playback_view(playback));
	else
		draw_table(screen, model, playback_view(playback));
	if (has_notice)
		put_line(LINES - 2, notice.text, A_BOLD | trouble_attributes(screen));
	snprintf(prompt, sizeof(prompt), "Filter: %s_", model->filter);
	if (screen->mode == SCREEN_FILTER)
		put_line(LINES - 1, prompt, A_BOLD);
	else
		draw_keys(screen, playback);
	refresh();
}
