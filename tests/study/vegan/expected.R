# Writes expected.csv from table.csv, which is made up. Run it in this folder, with vegan installed.
library(vegan)
about <- read.csv("table.csv", stringsAsFactors = TRUE)
counts <- about[grep("^bin", names(about))]
d <- vegdist(counts, "bray") # at equal depths, the earth mover's distance under a cost of 1

margin <- function(case, terms, rows = TRUE) {
  part <- as.dist(as.matrix(d)[rows, rows])
  model <- as.formula(paste("part ~", terms))
  found <- adonis2(model, droplevels(about[rows, ]), by = "margin", permutations = 9999)["group", ]
  data.frame(case, statistic = found$F, r_squared = found$R2, p_value = found$`Pr(>F)`)
}
set.seed(0)
spread <- anova(betadisper(d, about$group, type = "centroid"))$`F value`[1]
write.csv(rbind(
  margin("plain", "group"),
  margin("covariates", "age + sex + group"),
  margin("strata", "site + age + group"),
  margin("whole strata", "age + group"),
  margin("b against a", "age + sex + group", about$group != "c"),
  data.frame(case = "dispersion", statistic = spread, r_squared = NA, p_value = NA)
), "expected.csv", row.names = FALSE)
