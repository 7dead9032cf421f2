# Runs R cells, as docs/internals/protocols.md says: `Rscript r.R FOLDER`. It needs no package.
local(envir = new.env(parent = baseenv()), {
  text_max <- 32768
  table_rows_max <- 60
  folder <- commandArgs(trailingOnly = TRUE)[1]
  events <- file("/dev/fd/3", "wb", raw = TRUE)
  orders <- file("/dev/fd/4", "rb", raw = TRUE)
  receipts <- file("/dev/fd/5", "rb", raw = TRUE)
  charts <- file.path(tempdir(), "charts")
  state <- new.env()

  clip <- function(lines) {
    text <- iconv(paste(lines, collapse = "\n"), "UTF-8", "UTF-8", sub = "?")
    size <- nchar(text)
    half <- text_max / 2
    ends <- c(substr(text, 1, half), substr(text, size - half, size))
    if (size <= text_max) text else paste(ends, collapse = "...")
  }

  as_json <- function(value) {
    if (is.list(value)) {
      members <- paste0("\"", names(value), "\":", vapply(value, as_json, ""), collapse = ",")
      return(paste0("{", members, "}"))
    }
    if (!is.character(value)) {
      return(tolower(value))
    }
    value <- gsub("([\"\\\\])", "\\\\\\1", enc2utf8(value), perl = TRUE)
    for (code in intersect(1:31, as.integer(charToRaw(value)))) {
      value <- gsub(intToUtf8(code), sprintf("\\u%04x", code), value, fixed = TRUE)
    }
    paste0("\"", value, "\"")
  }

  send <- function(...) {
    event <- list(...)
    flush(stdout())
    writeBin(charToRaw(paste0("\n", as_json(event), "\n")), events)
    flush(events)
    if (names(event) == "result") readBin(receipts, "raw")
  }

  as_base64 <- function(bytes) {
    padding <- -length(bytes) %% 3
    groups <- colSums(matrix(c(as.integer(bytes), integer(padding)), 3) * 256^(2:0))
    digits <- outer(64^(3:0), groups, function(unit, group) group %/% unit %% 64)
    text <- c(LETTERS, letters, 0:9, "+", "/")[digits + 1]
    text[length(text) + 1 - seq_len(padding)] <- "="
    paste(text, collapse = "")
  }

  as_html <- function(frame) {
    cells <- function(tag, texts) {
      escaped <- gsub(">", "&gt;", gsub("<", "&lt;", gsub("&", "&amp;", texts)))
      paste0("<", tag, ">", escaped, "</", tag, ">", collapse = "")
    }
    shown <- as.matrix(format(as.data.frame(utils::head(frame, table_rows_max))))
    rows <- vapply(seq_len(nrow(shown)), function(row) {
      paste0(cells("th", rownames(shown)[row]), cells("td", trimws(shown[row, ])))
    }, "")
    rows <- c(cells("th", c("", colnames(shown))), rows)
    paste0("<table>", paste0("<tr>", rows, "</tr>", collapse = "\n"), "</table>")
  }

  # From where a cell's own methods are found.
  print_value <- function(value) eval(quote(print(x)), list(x = value), globalenv())

  show_value <- function(value) {
    data <- list("text/plain" = clip(utils::capture.output(invisible(print_value(value)))))
    if (is.data.frame(value)) data[["text/html"]] <- as_html(value)
    if (nzchar(data[["text/plain"]])) send(result = list(data = data, is_value = TRUE))
  }

  open_device <- function(...) {
    dir.create(charts, showWarnings = FALSE, recursive = TRUE)
    pattern <- file.path(charts, sprintf("%04d-%%04d.png", length(state$devices)))
    grDevices::png(pattern, width = 800, height = 600, res = 110)
    state$devices <- c(state$devices, grDevices::dev.cur())
  }

  show_charts <- function() {
    for (device in intersect(state$devices, grDevices::dev.list())) grDevices::dev.off(device)
    state$devices <- NULL
    for (path in list.files(charts, full.names = TRUE)) {
      png <- as_base64(readBin(path, "raw", file.size(path)))
      unlink(path)
      send(result = list(data = list("text/plain" = "<plot>", "image/png" = png)))
    }
  }

  # set.seed would draw on the clock and the process id, which clones share.
  reseed <- function() {
    urandom <- file("/dev/urandom", "rb", raw = TRUE)
    words <- readBin(urandom, "integer", 624)
    close(urandom)
    set.seed(0)
    seed <- c(get(".Random.seed", globalenv())[1:2], ifelse(is.na(words), 1L, words))
    assign(".Random.seed", seed, envir = globalenv())
  }

  evaluate <- function(cwd, variables) {
    if (nzchar(cwd)) setwd(cwd)
    lines <- readLines(file.path(folder, "cell"), warn = FALSE, encoding = "UTF-8")
    expressions <- parse(text = sub("^\ufeff", "", lines), keep.source = FALSE)
    for (place in seq_along(expressions)) {
      state$depth <- sys.nframe() + 3
      outcome <- withVisible(eval(expressions[[place]], variables))
      if (outcome$visible && place < length(expressions)) print_value(outcome$value)
      if (outcome$visible && place == length(expressions)) show_value(outcome$value)
    }
    0
  }

  report <- function(condition) {
    message <- if (inherits(condition, "interrupt")) "interrupted" else conditionMessage(condition)
    calls <- vapply(utils::head(state$calls[-seq_len(state$depth)], -1), deparse, "", nlines = 1)
    calls <- calls[!startsWith(calls, ".handleSimpleError")]
    traceback <- clip(c(paste("Error:", message), sprintf("%d. %s", seq_along(calls), calls)))
    send(error = list(name = class(condition)[1], value = clip(message), traceback = traceback))
    1
  }

  take_order <- function() {
    path <- file.path(folder, "order")
    bytes <- readBin(path, "raw", file.size(path))
    fields <- vapply(split(bytes, cumsum(c(0, bytes[-length(bytes)] == 0))), function(field) {
      rawToChar(field[-length(field)])
    }, "")
    for (change in fields[-(1:2)]) {
      name <- sub("(?s)=.*", "", change, perl = TRUE)
      value <- list(substr(change, nchar(name) + 2, nchar(change)))
      if (name == change) Sys.unsetenv(name) else do.call(Sys.setenv, `names<-`(value, name))
    }
    if (grepl("s", fields[1])) reseed()
    variables <- if (grepl("w", fields[1])) new.env(parent = globalenv()) else globalenv()
    state$calls <- list()
    state$depth <- 0

    # An interrupt that came between cells is not for this one.
    tryCatch(allowInterrupts(Sys.sleep(0)), interrupt = identity)
    status <- tryCatch(
      withCallingHandlers(
        allowInterrupts(evaluate(fields[2], variables)),
        error = function(condition) state$calls <- sys.calls()
      ),
      error = report, interrupt = report
    )
    try(show_charts())
    status
  }

  own_library <- path.expand(Sys.getenv("R_LIBS_USER"))
  dir.create(own_library, showWarnings = FALSE, recursive = TRUE)
  .libPaths(c(own_library, .libPaths()))
  options(device = open_device, warn = 1)
  suspendInterrupts({
    send(ready = "")
    repeat if (length(readBin(orders, "raw")) > 0) send(done = take_order())
  })
})
